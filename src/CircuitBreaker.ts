/**
 * Stops calling a dependency that keeps failing, and probes until it has recovered.
 *
 * A call counts as a failure if it dies, times out inside the breaker, or fails with the verdict `"failure"` or
 * `"unsent"`. One that is throttled, refused or interrupted counts as nothing, and frees a probe's slot. A change of
 * state empties the window, and calls admitted before it no longer count.
 *
 * Each key and partition has a circuit of its own. The dependency's circuit, or a partition's, opens only when its
 * window is bad and one of these holds:
 *
 * - Every key in use is failing, and there are at least two.
 * - 20 keys in a row begin to fail, with no success between. Where such runs often end in a success, it takes up to
 *   100.
 * - Most keys are failing, and either they also succeed at times, or there are 1,000 and hardly any calls twice.
 *
 * Dead keys cannot keep it open for the others. While it is open, it lets trials through: 20 calls from healthy keys,
 * and one call after 50 refusals, after 100 more, and so on. A success closes it, except in the third case above. While
 * it is half-open, each key gets one probe. A success closes it, and it opens again when 20 keys have failed, or all.
 *
 * The dependency's circuit sends `BreakerChanged` for each change. That of a key or partition sends `CircuitChanged`
 * when it first opens and when it closes, and is logged without the key. While a circuit stays open or flaps, its log
 * lines come ever further apart, up to an hour.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { BreakerState as State } from "./internal/compartment/Event.ts"
import { makeChecked } from "./internal/compartment/make.ts"
import { standAlone } from "./internal/config/live/standAlone.ts"
import * as errors from "./internal/policies/breaker/CircuitBreakerError.ts"
import { breakerDefinition, makeBreaker } from "./internal/policies/breaker/make.ts"
import * as schemas from "./internal/policies/breaker/options.ts"
import type { BreakerStats } from "./internal/policies/breaker/telemetry.ts"
import type { Policy } from "./Policy.ts"

/** The breaker `Name` never started the call. While it is open, `retryAfter` says when it probes again. */
export interface CircuitBreakerError<out Name extends string = string> extends errors.CircuitBreakerError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const CircuitBreakerError: typeof errors.CircuitBreakerError = errors.CircuitBreakerError

/** The error of any compartment, as `new` and the Schema give it. */
export type { CircuitBreakerError as AnyCircuitBreakerError } from "./internal/policies/breaker/CircuitBreakerError.ts"

/**
 * The state and the window as they are now, and totals since the breaker was made. `circuits.worst` names the five
 * circuits that have refused the most calls.
 */
export interface Stats extends Schema.Schema.Type<typeof BreakerStats> {}

/** `"Closed"` lets calls through, `"HalfOpen"` only probes, and the other two none. */
export type { State }

/** The options of a breaker, but for its name. */
export interface Settings extends Omit<typeof schemas.settings.Encoded, "window"> {
  /**
   * The calls to judge by: up to 1,000,000, or those of up to a day. A key or partition goes by its last 100 at most.
   * Default: the last 100.
   */
  readonly window?: { readonly calls: number } | { readonly duration: Duration.Input } | undefined
}

/** The options of `make`. */
export interface Options<Name extends string = string> extends Settings {
  readonly name: Name
}

/** A policy that refuses calls while its dependency is unwell. */
export interface CircuitBreaker<Name extends string = string> extends Policy<CircuitBreakerError<Name>> {
  /** Counts all that runs until the Scope closes as one call. */
  readonly scoped: Effect.Effect<void, CircuitBreakerError<Name>, Scope.Scope>
  /** That of the whole dependency's circuit. */
  readonly state: Effect.Effect<State>
  readonly stats: Effect.Effect<Stats>
  /** Each new state from now until the Scope closes. */
  readonly changes: Stream.Stream<State>
  /** Refuses every call until `reset`. */
  readonly forceOpen: Effect.Effect<void>
  /** Closes every circuit and empties its window. The option `forcedOpen` outlasts it. */
  readonly reset: Effect.Effect<void>
}

/**
 * Makes a circuit breaker. It has no timer: it moves when it is called or read.
 *
 * @example
 * const breaker = yield* CircuitBreaker.make({ name: "delivery", window: { duration: "10 seconds" } })
 */
export const make: <const Name extends string>(
  options: Options<Name>
) => Effect.Effect<CircuitBreaker<Name>, never, Scope.Scope> = (input) =>
  makeChecked(
    "circuit breaker",
    schemas.options,
    input,
    standAlone(breakerDefinition, (options, reporter) => makeBreaker(options, reporter))
  )
