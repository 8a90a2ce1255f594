import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type * as Types from "effect/Types"
import type { Entrance } from "../../Bulkhead.ts"
import { asPolicy } from "../kernel/policy.ts"
import { protect, scopedPermit, streamWithPermit } from "./enter.ts"
import type { Gate } from "./Gate.ts"
import type { Claim } from "./Permit.ts"

/** A gate as a policy. A claim that was found invalid makes every call a defect. */
export const entrance = <Name extends string>(gate: Gate, claim: Claim | Error): Entrance<Name> => {
  if (claim instanceof Error) {
    const scoped = Effect.die(claim)
    return asPolicy<Entrance<Name>>(() => scoped, { scoped, stream: () => Stream.die(claim) })
  }
  // `with` makes one for each call, so the members are assigned, with no object to copy them from.
  const self = asPolicy<Entrance & Types.Mutable<Pick<Entrance, "scoped" | "stream">>>((work) =>
    protect(gate, claim, work)
  )
  self.scoped = Effect.suspend(() => scopedPermit(gate, claim))
  self.stream = streamWithPermit(gate, claim)
  return self as Entrance<Name>
}
