import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Entrance } from "../../Bulkhead.ts"
import type { Claim } from "../permit/Permit.ts"
import { asPolicy } from "../policy.ts"
import { scopedPermit, streamWithPermit, withPermit } from "./enter.ts"
import type { Gate } from "./Gate.ts"

/** A gate as a policy. A claim that was found invalid makes every call a defect. */
export const entrance = <Name extends string>(gate: Gate, claim: Claim | Cause.IllegalArgumentError): Entrance<Name> =>
  Cause.isIllegalArgumentError(claim)
    ? asPolicy<Entrance<Name>>(() => Effect.die(claim), { scoped: Effect.die(claim), stream: () => Stream.die(claim) })
    : asPolicy<Entrance>((work) => withPermit(gate, claim, work), {
      scoped: Effect.suspend(() => scopedPermit(gate, claim)),
      stream: (stream) => streamWithPermit(gate, claim, stream)
    }) as Entrance<Name>
