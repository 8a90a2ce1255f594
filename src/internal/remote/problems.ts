import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"
import { builtInVerdict } from "../compartment/knownErrors.ts"
import { unwrapped } from "../compartment/knownErrors/carried.ts"
import { frameOf } from "../kernel/Frame.ts"
import { CutShort } from "../kernel/outcome.ts"
import type { AnyFiber } from "../runtime/clock.ts"

// What a server looks for in the way that a handler ended.

/** Failures and defects alike, as a handler has to pass what it does not declare through `Effect.orDie`. */
export const errorsOf = (cause: Cause.Cause<unknown>): Array<unknown> =>
  cause.reasons.flatMap((reason) =>
    reason._tag === "Interrupt" ? [] : [unwrapped(reason._tag === "Fail" ? reason.error : reason.defect)]
  )

export const isTimeout = (error: unknown): boolean =>
  Predicate.hasProperty(error, CutShort) || Cause.isTimeoutError(error)

/** Whether a handler's error is known to be more than an answer, by itself or by the failed step that it came after. */
export const followsTrouble = (fiber: AnyFiber, error: unknown): boolean => {
  const attempt = frameOf(fiber)?.attempt
  const verdict = attempt?.ownVerdictOn(error) ?? builtInVerdict(error)
  return verdict === undefined ? isTimeout(error) || attempt?.lastStepFailed === true : verdict !== "answer"
}
