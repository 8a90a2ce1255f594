/**
 * Limits how long work may run.
 *
 * @module
 */
import * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { CallId } from "./internal/compartment/Event.ts"
import { makeChecked } from "./internal/compartment/make.ts"
import { makeTimeout, options as schema } from "./internal/policies/timeout/make.ts"
import type { Policy } from "./Policy.ts"

/** The options of `make`. */
export interface Options extends Omit<typeof schema.Encoded, "duration"> {}

/** Totals since the timeout was made. */
export interface Stats {
  readonly calls: number
  readonly timedOut: number
}

/** A policy that interrupts slow work, and fails with Effect's `TimeoutError`. */
export interface Timeout extends Policy<Cause.TimeoutError> {
  readonly stats: Effect.Effect<Stats>
}

/** A `TimeoutError` that a timeout of this package raised. */
export interface Expired extends Cause.TimeoutError {
  /** The name of the dependency or timeout. */
  readonly compartment: string
  /** The same as in the events about that call. Undefined if it was given no time at all. */
  readonly call: CallId | undefined
}

/** Tells this package's timeouts from others, and lets you read whose they are. */
export const isExpired = (error: unknown): error is Expired => Cause.isTimeoutError(error) && "compartment" in error

/**
 * Makes a timeout. It is also the deadline of every policy inside it: no call starts and no retry sleeps past it.
 *
 * A call whose deadline has passed is refused by a bulkhead with `DeadlinePassed`, fails in a timeout with
 * `TimeoutError`, and is interrupted by a dependency that has neither. These checks apply in the call's own fiber: a
 * child fiber waits as usual, until the timeout interrupts it. Once work has been interrupted, its finalizers and
 * uninterruptible regions have no deadline, so a rollback can still go through a dependency.
 *
 * All its calls share one timer, which follows TestClock and a test runner's fake timers. If a blocked event loop held
 * the timer up, answers that arrived meanwhile get up to 10 ms to be read.
 *
 * @example
 * const timeout = yield* Timeout.make("2 seconds")
 * const quote = yield* timeout(askForQuote)
 */
export const make = (duration: Duration.Input, options?: Options): Effect.Effect<Timeout, never, Scope.Scope> =>
  makeChecked("timeout", schema, { ...options, duration }, (checked, reporter) => makeTimeout(checked, reporter))
