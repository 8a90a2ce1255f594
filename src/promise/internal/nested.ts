import * as Predicate from "effect/Predicate"
import { markPartway } from "../../internal/extension/calls.ts"
import { someInChain } from "../../internal/extension/errors.ts"

// A call cannot see the calls inside its promise, only the error that one of them ended with. That error may say that
// nothing was sent, although an earlier call in the same promise has had its effect.

let calls = 0

/** For each error that a call has thrown, that call's number. */
const thrownBy = new WeakMap<object, number>()

/** Calls are numbered as they start, so one inside another has the higher number. */
export const nextCall = (): number => ++calls

export const noteThrown = (call: number, error: unknown): unknown => {
  if (Predicate.isObjectKeyword(error)) thrownBy.set(error, call)
  return error
}

/** Keeps the work of `call` from being repeated for an error that it has passed on from a call inside it. */
export const noteCaught = (call: number, error: unknown): void => {
  if (someInChain(error, (link) => (thrownBy.get(link as object) ?? 0) > call)) markPartway(error as object)
}
