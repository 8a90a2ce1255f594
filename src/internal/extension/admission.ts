// How a subpath makes a bulkhead of its own: it gives a `Gate` an `Admission`, which decides who goes next.
import { Permit } from "../admission/Permit.ts"
import { frameOf } from "../kernel/Frame.ts"
import { hasPass } from "../policies/shed/Pass.ts"
import type { AnyFiber } from "../runtime/clock.ts"

export type { Admission } from "../admission/Admission.ts"
export { Gate } from "../admission/Gate.ts"
export { Line } from "../admission/Line.ts"
export { openGate } from "../admission/open.ts"
export { gateFields, sharingFields } from "../admission/options.ts"
export { gateKind, statsOf } from "../admission/telemetry.ts"
export { withHooks } from "../kernel/Definition.ts"
export { outsideFibers } from "../policies/shed/Pass.ts"
export type { Permit }

/** The innermost permit around the fiber that `matches`. */
export const findPermit = (fiber: AnyFiber, matches: (permit: Permit) => boolean): Permit | undefined => {
  for (let frame = frameOf(fiber); frame !== undefined; frame = frame.outer) {
    if (frame.resource instanceof Permit && matches(frame.resource)) return frame.resource
  }
  return undefined
}

/** Whether a load shedder has admitted the request that the fiber works for. */
export const hasPassedShedder = (fiber: AnyFiber): boolean => hasPass(frameOf(fiber))
