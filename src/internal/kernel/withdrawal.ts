import * as Cause from "effect/Cause"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyExit } from "../runtime/fibers.ts"

// A fiber that is interrupted while it waits for admission has withdrawn. The protected calls that it was inside then
// end as they would after a rejection. An exit handler cannot change the cause, so the mark is on the fiber.

const withdrawn = new WeakSet<AnyFiber>()

export const markWithdrawn = (fiber: AnyFiber): void => void withdrawn.add(fiber)

/** For a caller that was interrupted while `worker` ran its work, once that has ended. */
export const withdrawWith = (worker: AnyFiber | undefined, caller: AnyFiber): undefined => {
  if (worker !== undefined && withdrawn.has(worker)) withdrawn.add(caller)
}

export const isWithdrawal = (exit: AnyExit, fiber: AnyFiber | undefined): boolean =>
  exit._tag === "Failure" && fiber !== undefined && withdrawn.has(fiber) && Cause.hasInterruptsOnly(exit.cause)
