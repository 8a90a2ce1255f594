import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { BulkheadError } from "../../../internal/admission/BulkheadError.ts"
import { frameOf } from "../../../internal/kernel/Frame.ts"
import { failureOf, outcomeOf } from "../../../internal/kernel/outcome.ts"
import { isRejection } from "../../../internal/kernel/rejection.ts"

/** Whether the job met a lack of room that will pass. A deadlock or a passed deadline would come back every time. */
const foundNoRoom = (cause: Cause.Cause<unknown>): boolean => {
  const error = failureOf(cause)?.error
  const isOwnFault = error instanceof BulkheadError &&
    ["Deadlock", "DeadlinePassed", "TooHeavy"].includes(error.reason._tag)
  return isRejection(error) && !isOwnFault
}

/** Watches one run of a job, to tell the endings that spend an attempt from those that do not. */
export class Verdict {
  /** Running the job again would repeat a protected call. */
  private worked = false
  /** A bulkhead inside the job was closing when it interrupted a call. */
  private drained = false

  /** Run it directly under the job's permit. What it leaves as an interruption is a drain's. */
  watch<A, E>(job: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.withFiber((fiber) => {
      frameOf(fiber)!.witness = (exit) => {
        const outcome = outcomeOf(exit)
        this.worked ||= outcome !== "refusedInside"
        this.drained ||= outcome === "interrupted" && frameOf(Fiber.getCurrent()!)?.permit?.gate.closed === true
      }
      // A fiber that is interrupted from outside runs no handler.
      return Effect.catchCauseIf(
        job,
        (cause) => Cause.hasInterruptsOnly(cause) && !this.drained,
        () => Effect.die(new Error("The job interrupted itself, or joined a fiber that was interrupted"))
      )
    })
  }

  /** Whether the job was refused before any protected call of its had run. */
  wasTurnedAway(cause: Cause.Cause<unknown>): boolean {
    return !this.worked && foundNoRoom(cause)
  }
}
