import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import type * as Exit from "effect/Exit"
import { isRejection } from "../compartment/rejection.ts"

/** How a started call ended. `refusedInside` is a rejection by another policy within it. */
export type Outcome = "succeeded" | "failed" | "timedOut" | "interrupted" | "refusedInside"

/** Marks an error that may be retried but says nothing about the dependency's health, such as HTTP 429. */
export const Blameless = "~effect-bulkhead/Blameless" as const

/** Marks an error that stopped work midway, as a timeout does: the work may have had its effect all the same. */
export const CutShort = "~effect-bulkhead/CutShort" as const

const FromHandler = Context.Service<true>("effect-bulkhead/FromHandler")

/** Marks a server's handler as the source. A 429 that it met further down must not pause the calls that come in. */
export const fromHandler = <E>(cause: Cause.Cause<E>): Cause.Cause<E> =>
  Cause.annotate(cause, Context.make(FromHandler, true))

export const isFromHandler = (failure: Cause.Fail<unknown>): boolean => failure.annotations.has(FromHandler.key)

/** The typed failure in a cause, unless a defect outranks it. */
export const failureOf = <E>(cause: Cause.Cause<E>): Cause.Fail<E> | undefined =>
  Cause.hasDies(cause) ? undefined : cause.reasons.find(Cause.isFailReason)

/** The typed failure in a cause, or else its defect. */
export const errorOf = (cause: Cause.Cause<unknown>): unknown =>
  Cause.hasDies(cause) ? cause.reasons.find(Cause.isDieReason)!.defect : failureOf(cause)?.error

export const outcomeOf = (exit: Exit.Exit<unknown, unknown>): Outcome => {
  if (exit._tag === "Success") return "succeeded"
  const failure = failureOf(exit.cause)
  if (failure === undefined) return Cause.hasDies(exit.cause) ? "failed" : "interrupted"
  return isRejection(failure.error) ? "refusedInside" : Cause.isTimeoutError(failure.error) ? "timedOut" : "failed"
}
