import * as Effect from "effect/Effect"
import type { BreakerStats } from "../policies/breaker/telemetry.ts"
import type { Member } from "./Member.ts"

// What becomes of a member's breaker when the members change.

interface Breaker {
  readonly stats: Effect.Effect<typeof BreakerStats.Type>
  readonly reset: Effect.Effect<void>
}

/** The longest that a removed member is kept for the sake of an open circuit. */
const MAX_KEPT_SECONDS = 300

const breakerOf = ({ service }: Member) => (service as { readonly breaker?: Breaker }).breaker

/** The failures of a member's old target say nothing about its new one. A circuit that was forced open stays so. */
export const closeCircuits = (member: Member): Effect.Effect<void> => {
  const breaker = breakerOf(member)
  if (breaker === undefined) return Effect.void
  return Effect.flatMap(breaker.stats, ({ state }) => state === "ForcedOpen" ? Effect.void : breaker.reset)
}

/** Waits while any circuit of the member is open. Service discovery drops and restores a sick member again and again. */
export const whileOpen: (member: Member) => Effect.Effect<void> = Effect.fnUntraced(function*(member) {
  const breaker = breakerOf(member)
  for (let second = 0; breaker !== undefined && second < MAX_KEPT_SECONDS; second++) {
    const { circuits, state } = yield* breaker.stats
    if (state !== "Open" && !circuits?.open) return
    yield* Effect.sleep("1 second")
  }
})
