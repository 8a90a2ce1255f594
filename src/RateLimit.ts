/**
 * Limits how often calls start, on Effect's `RateLimiter`.
 *
 * @module
 */
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { makeChecked } from "./internal/compartment/make.ts"
import { makeRateLimit, type RateLimitStats } from "./internal/policies/rateLimit/make.ts"
import * as schemas from "./internal/policies/rateLimit/options.ts"
import * as errors from "./internal/policies/rateLimit/RateLimitError.ts"
import type { Policy } from "./Policy.ts"

/** The rate limit `Name` never started the call. When it is used up, `retryAfter` says when the next turn is. */
export interface RateLimitError<out Name extends string = string> extends errors.RateLimitError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const RateLimitError: typeof errors.RateLimitError = errors.RateLimitError

/** The error of any compartment, as `new` and the Schema give it. */
export type { RateLimitError as AnyRateLimitError } from "./internal/policies/rateLimit/RateLimitError.ts"

/** The callers that wait now, and totals since the rate limit was made. */
export interface Stats extends Schema.Schema.Type<typeof RateLimitStats> {}

/** The options of a rate limit, but for its name. */
export interface Settings extends Schema.Codec.Encoded<typeof schemas.settings> {}

/** The options of `make`. */
export interface Options<Name extends string = string> extends Settings {
  /** Rate limits with one name and one store share their turns. */
  readonly name: Name
}

/** A policy that starts work only on its turn. */
export interface RateLimit<Name extends string = string> extends Policy<RateLimitError<Name>> {
  readonly stats: Effect.Effect<Stats>
}

/** Effect's `RateLimiter` on its memory store, for a limit on this process alone. */
export const layerMemory: Layer.Layer<RateLimiter.RateLimiter> = Layer.provide(
  RateLimiter.layer,
  RateLimiter.layerStoreMemory
)

/**
 * Makes a rate limit.
 *
 * @example
 * const rateLimit = yield* RateLimit.make({ name: "geocoder", limit: 50, window: "1 second" })
 */
export const make: <const Name extends string>(
  options: Options<Name>
) => Effect.Effect<RateLimit<Name>, never, Scope.Scope | RateLimiter.RateLimiter> = (input) =>
  makeChecked("rate limit", schemas.options, input, (options, reporter) => makeRateLimit(options, reporter))
