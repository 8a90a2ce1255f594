import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"
import { unwrapped } from "../compartment/knownErrors/carried.ts"
import { CutShort } from "../kernel/outcome.ts"

// What a server looks for in the way that a handler ended.

/** Failures and defects alike, as a handler has to pass what it does not declare through `Effect.orDie`. */
export const errorsOf = (cause: Cause.Cause<unknown>): Array<unknown> =>
  cause.reasons.flatMap((reason) =>
    reason._tag === "Interrupt" ? [] : [unwrapped(reason._tag === "Fail" ? reason.error : reason.defect)]
  )

export const isTimeout = (error: unknown): boolean =>
  Predicate.hasProperty(error, CutShort) || Cause.isTimeoutError(error)
