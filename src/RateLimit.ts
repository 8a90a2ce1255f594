/**
 * Limits how often calls start, on Effect's `RateLimiter`.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import type * as Scope from "effect/Scope"
import type { QueueOptions } from "./Bulkhead.ts"
import { registerCompartment } from "./internal/compartment/description.ts"
import { register } from "./internal/compartment/Registry.ts"
import { makeReporter } from "./internal/compartment/Reporter.ts"
import type { RateLimitStats } from "./internal/compartment/snapshot.ts"
import { frameOf, witnessed } from "./internal/kernel/Frame.ts"
import { asPolicy } from "./internal/kernel/policy.ts"
import { check } from "./internal/options/check.ts"
import * as schemas from "./internal/options/policies.ts"
import { Pacer } from "./internal/policies/rateLimit/Pacer.ts"
import * as errors from "./internal/policies/rateLimit/RateLimitError.ts"
import { rateLimitKind, statsOf } from "./internal/policies/rateLimit/telemetry.ts"
import { type Stage, staged } from "./internal/runtime/Staged.ts"
import type { Policy } from "./Policy.ts"

/** The rate limit `Name` never started the call. When it is used up, `retryAfter` says when the next turn is. */
export interface RateLimitError<out Name extends string = string> extends errors.RateLimitError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const RateLimitError: typeof errors.RateLimitError = errors.RateLimitError

/** The callers that wait now, and totals since the rate limit was made. */
export type Stats = typeof RateLimitStats.Type

/** The options of a rate limit, but for its name. */
export interface Settings {
  /** Calls in each `window`. */
  readonly limit: number
  readonly window: Duration.Input
  /** Default: `"token-bucket"`, which allows a burst of `limit` and then spaces the calls evenly. */
  readonly algorithm?: "token-bucket" | "fixed-window" | undefined
  /** Without one, a call that has no turn is refused at once. */
  readonly queue?: QueueOptions | undefined
}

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

const admitted: Stage = { enter: (work, fiber) => witnessed(frameOf(fiber), work) }

/**
 * Makes a rate limit.
 *
 * @example
 * const rateLimit = yield* RateLimit.make({ name: "geocoder", limit: 50, window: "1 second" })
 */
export const make: <const Name extends string>(
  options: Options<Name>
) => Effect.Effect<RateLimit<Name>, never, Scope.Scope | RateLimiter.RateLimiter> = Effect.fnUntraced(
  function*<Name extends string>(input: Options<Name>) {
    const options = yield* check("rate limit", schemas.namedRateLimit, input)
    const pacer = new Pacer(options, yield* RateLimiter.RateLimiter, yield* makeReporter(options.name))
    yield* registerCompartment(options.name)
    yield* register(rateLimitKind, options.name, pacer)
    yield* Effect.addFinalizer(() => Effect.sync(() => pacer.close()))
    return asPolicy<RateLimit<Name>>((work) => Effect.andThen(pacer.takeTurn, staged(admitted, work)), {
      stats: Effect.sync(() => statsOf(pacer))
    })
  }
)
