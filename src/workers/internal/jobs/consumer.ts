import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { BulkheadError } from "../../../Bulkhead.ts"
import { DEFAULT_DRAIN } from "../../../internal/extension/calls.ts"
import { failureOf } from "../../../internal/extension/errors.ts"
import { isManual } from "../../../internal/runtime/clock.ts"
import { Claim, type Claims, PAUSE_MILLIS } from "./Claim.ts"
import { type Limiter, tryPermit } from "./permit.ts"
import type { Solo } from "./Solo.ts"
import type { Telemetry } from "./telemetry.ts"

/** The most jobs that wait here, claimed but with no permit. */
const MAX_WAITING = 1000

/** After `drain`, how long interrupted jobs have to end and be put back. */
const PUT_BACK_MILLIS = 2000

/** Waits for a job, sees it through, and tells the store how it ended. It fails only if the store does. */
export type Take = (claim: Claim) => Effect.Effect<void, unknown>

export interface Consumer {
  /** Ends when the bulkhead closes. Interrupting it leaves the claimed jobs running. */
  readonly run: Effect.Effect<void>
  /** Gives running jobs `millis` to end, and then interrupts them. Call it once `run` has been interrupted. */
  readonly drain: (millis: number | undefined) => Effect.Effect<void>
}

/** Starts one job after another. It takes a permit first and then claims a job, so that a backlog stays in the store. */
export const makeConsumer = (bulkhead: Limiter, solo: Solo, telemetry: Telemetry, take: Take): Consumer => {
  const claims: Claims = {
    bulkhead,
    solo,
    fibers: new Map(),
    freed: Latch.makeUnsafe(),
    draining: Latch.makeUnsafe(),
    waiting: 0,
    pause: undefined
  }
  const { draining, fibers, freed } = claims
  let stopped = false

  const serve = (claim: Claim): Effect.Effect<void> =>
    Effect.matchCauseEffect(tryPermit(bulkhead), {
      onFailure: (cause) => {
        const error = failureOf(cause)?.error
        const died = Cause.hasDies(cause)
        stopped = died || (error instanceof BulkheadError && error.reason._tag === "Closed")
        return died ? telemetry.bulkheadDied(cause) : Effect.void
      },
      onSuccess: (permit) =>
        Effect.catchCause(Effect.andThen(claim.begin(permit), take(claim)), (cause) => {
          claim.slowDown()
          return Cause.hasInterruptsOnly(cause) ? Effect.void : telemetry.storeFailed(cause)
        })
    })

  /** Returns when the next job may be claimed, and with false if this claim got none. */
  const startOne = Effect.suspend(() => {
    const claim = new Claim(claims)
    return Effect.acquireUseRelease(
      Effect.map(Effect.forkDetach(serve(claim)), (fiber) => {
        fibers.set(claim, fiber)
        fiber.addObserver(() => claim.end())
        return fiber
      }),
      () => Effect.map(claim.awaitNext, () => claim.hasJob),
      (fiber) => Effect.sync(() => claim.hasJob || fiber.interruptUnsafe())
    )
  })

  const allEnded = Effect.suspend(() => Fiber.awaitAll([...fibers.values()]))

  return {
    run: Effect.gen(function*() {
      while (!stopped) {
        freed.closeUnsafe()
        if (claims.waiting < MAX_WAITING && (yield* startOne)) yield* Effect.yieldNow
        else yield* Effect.timeoutOption(freed.await, PAUSE_MILLIS)
        const { pause = Effect.void } = claims
        claims.pause = undefined
        yield* pause
      }
    }),
    drain: Effect.fnUntraced(function*(millis) {
      yield* draining.open
      millis ??= isManual(yield* Clock.Clock) ? 0 : DEFAULT_DRAIN
      if (millis > 0) yield* Effect.timeoutOption(allEnded, millis)
      // Only the jobs are interrupted. Their claims go on, to tell `onState` and the store.
      for (const claim of fibers.keys()) yield* Effect.forkDetach(claim.releasePermit())
      const putBack = Effect.timeoutOption(allEnded, PUT_BACK_MILLIS)
      yield* Effect.provideService(putBack, Clock.Clock, Clock.Clock.defaultValue())
    })
  }
}
