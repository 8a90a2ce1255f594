// How a subpath makes a policy, and takes part in the running call. Frames stay in the kernel.
import * as deadline from "../kernel/deadline.ts"
import { frameOf } from "../kernel/Frame.ts"
import { Hold } from "../kernel/Hold.ts"
import type { AnyFiber } from "../runtime/clock.ts"

export { setNewest } from "../collections/setNewest.ts"
export { type Unenforced, unenforcedWithin } from "../dependency/observe/unenforced.ts"
export { Attempt, markPartway } from "../kernel/Attempt.ts"
export { DEFAULT_DRAIN } from "../kernel/drain.ts"
export { asAttempt, holdInScope, trackFiber, watchForStop, withNoWait } from "../kernel/execution.ts"
export { asPolicy, TypeId, type Wrap } from "../kernel/policy.ts"
export { Repeat } from "../kernel/Repeat.ts"
export {
  beginSession,
  excuse,
  finishStepFirst,
  InSession,
  markEffect,
  type RunningCall,
  runningCall
} from "../kernel/sessions.ts"

/** Milliseconds until the earliest deadline around the fiber. */
export const timeLeft = (fiber: AnyFiber): number => deadline.timeLeft(frameOf(fiber))

/** Whether a deadline of the dependency around the fiber cut its work off. */
export const wasCutOff = (fiber: AnyFiber): boolean => deadline.wasCutOff(frameOf(fiber))

/** Tells the attempts around the fiber that access was denied, whatever error they end with. */
export const markDenied = (fiber: AnyFiber): void => frameOf(fiber)?.attempt?.markDenied()

/** Keeps the permits around a fiber that was just interrupted, for work of its that runs on. */
export const holdAbandoned = (fiber: AnyFiber): { release(): void } => Hold.forAbandoned(frameOf(fiber))

/** Keeps the permits around a fiber while its response is being sent. */
export const holdServing = (fiber: AnyFiber): { release(): void } => new Hold(frameOf(fiber), "serving")
