/**
 * A rejection means that the compartment it names never started this call. It is never retried, and never counts
 * against a circuit breaker.
 *
 * @module
 */
import type { BulkheadError } from "./Bulkhead.ts"
import type { CircuitBreakerError } from "./CircuitBreaker.ts"
import * as internal from "./internal/kernel/rejection.ts"
import type { RateLimitError } from "./RateLimit.ts"

/** Any refusal by the compartment `Name`. */
export type Rejection<Name extends string = string> =
  | BulkheadError<Name>
  | CircuitBreakerError<Name>
  | RateLimitError<Name>

/** Whether an error is a refusal by any compartment. */
export const isRejection = (error: unknown): error is Rejection => internal.isRejection(error)

/**
 * Matches the refusals of one compartment, and not those of a dependency nested in it.
 *
 * @example
 * work.pipe(bulkhead, Fallback.when(Rejection.from("delivery"), () => Effect.succeed("later")))
 */
export const from =
  <const Name extends string>(compartment: Name): (error: unknown) => error is Rejection<Name> =>
  (error): error is Rejection<Name> => isRejection(error) && error.compartment === compartment
