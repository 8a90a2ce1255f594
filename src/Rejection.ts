/**
 * A rejection means that the compartment it names never started this call. It is never retried, and never counts
 * against a circuit breaker.
 *
 * Rejections are Schema errors, and capture no stack. Each has a `reason` and a `compartment`.
 *
 * @module
 */
import type * as Types from "effect/Types"
import type { BulkheadError } from "./Bulkhead.ts"
import type { CircuitBreakerError } from "./CircuitBreaker.ts"
import type { GuardError } from "./Guard.ts"
import type { BalancerError } from "./internal/balancer/BalancerError.ts"
import * as internal from "./internal/compartment/rejection.ts"
import type { OverloadError } from "./LoadShedder.ts"
import type { RateLimitError } from "./RateLimit.ts"

/** Any refusal by the compartment `Name`. */
export type Rejection<Name extends string = string> =
  | BulkheadError<Name>
  | CircuitBreakerError<Name>
  | RateLimitError<Name>
  | OverloadError<Name>
  | GuardError<Name>
  | (BalancerError & { readonly compartment: Name })

/** Carries what a `Matcher` matches, for `Fallback.when` to read. It is only in the type. */
export interface Matches<out R> {
  readonly "~effect-bulkhead/Matches": Types.Covariant<R>
}

/** A type guard that narrows any error to those of its members that are an `R`. */
export interface Matcher<R> extends Matches<R> {
  // With a second signature, the compiler would not fit this one to the errors that `Effect.catchIf` gives it.
  <E>(error: E): error is unknown extends E ? Extract<R, E> : Extract<E, R> | Extract<R, E>
}

/**
 * Whether an error is a refusal by any compartment. That includes a dependency that the work called halfway through.
 */
export const isRejection: Matcher<Rejection> = internal.isBareRejection as Matcher<Rejection>

/**
 * Matches the refusals of one compartment, and not those of a dependency nested in it.
 *
 * @example
 * work.pipe(bulkhead, Fallback.when(Rejection.from("delivery"), () => Effect.succeed("later")))
 */
export const from = <const Name extends string>(compartment: Name): Matcher<Rejection<Name>> =>
  ((error: unknown) => isRejection(error) && error.compartment === compartment) as Matcher<Rejection<Name>>
