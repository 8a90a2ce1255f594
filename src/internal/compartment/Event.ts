import type * as Exit from "effect/Exit"
import type { BulkheadError } from "../admission/BulkheadError.ts"
import type { State } from "../policies/breaker/Circuit.ts"
import type { CircuitBreakerError } from "../policies/breaker/CircuitBreakerError.ts"
import type { RateLimitError } from "../policies/rateLimit/RateLimitError.ts"

export type AnyRejection = BulkheadError | CircuitBreakerError | RateLimitError

interface Of<Tag extends string> {
  readonly _tag: Tag
  /** The name of the policy or dependency. */
  readonly compartment: string
}

/** Something that a policy did. Calls that simply succeed make no event. */
export type Event =
  | Of<"Rejected"> & { readonly error: AnyRejection }
  | Of<"Abandoned">
  | Of<"Stuck">
  | Of<"LateResult"> & { readonly exit: Exit.Exit<unknown, unknown> }
  | Of<"Resized"> & { readonly from: number; readonly to: number }
  | Of<"BreakerChanged"> & { readonly from: State; readonly to: State }
  | Of<"TimedOut"> & { readonly afterMillis: number }
  | Of<"Retried"> & { readonly attempt: number; readonly delayMillis: number; readonly error: unknown }
  | Of<"Hedged"> & { readonly won: boolean }
  | Of<"BudgetExhausted">
  | Of<"FallbackUsed"> & { readonly error: unknown }
