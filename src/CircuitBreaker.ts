/**
 * Stops calling a dependency that keeps failing, and probes until it has recovered.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import { registerCompartment } from "./internal/compartment/description.ts"
import { register } from "./internal/compartment/Registry.ts"
import { makeReporter } from "./internal/compartment/Reporter.ts"
import type { BreakerStats } from "./internal/compartment/snapshot.ts"
import { asPolicy } from "./internal/kernel/policy.ts"
import { check } from "./internal/options/check.ts"
import * as schemas from "./internal/options/policies.ts"
import { Breaker } from "./internal/policies/breaker/Breaker.ts"
import * as errors from "./internal/policies/breaker/CircuitBreakerError.ts"
import { breakerKind, statsOf } from "./internal/policies/breaker/telemetry.ts"
import { staged } from "./internal/runtime/Staged.ts"
import type { Policy } from "./Policy.ts"

/** The breaker `Name` never started the call. While it is open, `retryAfter` says when it probes again. */
export interface CircuitBreakerError<out Name extends string = string> extends errors.CircuitBreakerError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const CircuitBreakerError: typeof errors.CircuitBreakerError = errors.CircuitBreakerError

/** The state and the window as they are now, and totals since the breaker was made. */
export type Stats = typeof BreakerStats.Type

/** `"Closed"` lets calls through, `"HalfOpen"` only probes, and the other two none. */
export type State = Stats["state"]

/** The options of a breaker, but for its name. */
export interface Settings {
  /** The calls to judge by. Default: the last 100. */
  readonly window?: { readonly calls: number } | { readonly duration: Duration.Input } | undefined
  /** It never opens on fewer. Default: 20, and at most a count window's size. */
  readonly minimumCalls?: number | undefined
  /** It opens at this share of failures or more. Default: 0.5. */
  readonly failureRate?: number | undefined
  /** It also opens when `rate` of the calls ran for longer than `duration`. */
  readonly slowCall?: { readonly duration: Duration.Input; readonly rate: number } | undefined
  /** A Schedule gives one delay to each opening in a row. Default: 30 seconds. */
  readonly openFor?: Duration.Input | Schedule.Schedule<unknown> | undefined
  /** The calls that decide whether it closes again. Default: 3. */
  readonly probes?: number | undefined
  /** Errors that it rejects count as successes. It is not asked about timeouts. Default: every error is a failure. */
  readonly isFailure?: ((error: unknown) => boolean) | undefined
  readonly classify?: ((error: unknown) => "answer" | "throttled" | "unsent" | "failure" | undefined) | undefined
  /** Counts a call as failed when a `Timeout` around the breaker cuts it off. Default: `false`. */
  readonly countDeadline?: boolean | undefined
}

/** The options of `make`. */
export interface Options<Name extends string = string> extends Settings {
  readonly name: Name
}

/** A policy that refuses calls while its dependency is unwell. */
export interface CircuitBreaker<Name extends string = string> extends Policy<CircuitBreakerError<Name>> {
  readonly state: Effect.Effect<State>
  readonly stats: Effect.Effect<Stats>
  /** Each new state from now until the Scope closes. */
  readonly changes: Stream.Stream<State>
  /** Refuses every call until `reset`. */
  readonly forceOpen: Effect.Effect<void>
  /** Closes the breaker and empties its window. */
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
) => Effect.Effect<CircuitBreaker<Name>, never, Scope.Scope> = Effect.fnUntraced(
  function*<Name extends string>(input: Options<Name>) {
    const options = yield* check("circuit breaker", schemas.namedBreaker, input)
    const breaker = new Breaker(options, yield* makeReporter(options.name), yield* Effect.fiber)
    yield* registerCompartment(options.name)
    yield* register(breakerKind, options.name, breaker)
    yield* Effect.addFinalizer(() => Effect.sync(() => breaker.changes.end()))
    return asPolicy<CircuitBreaker<Name>>((work) => staged(breaker, work), {
      state: Effect.sync(() => statsOf(breaker).state),
      stats: Effect.sync(() => statsOf(breaker)),
      changes: breaker.changes.stream,
      forceOpen: Effect.sync(() => breaker.circuit.moveTo("ForcedOpen", true)),
      reset: Effect.sync(() => breaker.circuit.moveTo("Closed", true))
    })
  }
)
