/**
 * Limits how long work may run.
 *
 * @module
 */
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Kind, register } from "./internal/compartment/Registry.ts"
import { makeReporter } from "./internal/compartment/Reporter.ts"
import { counter } from "./internal/compartment/series.ts"
import { asPolicy } from "./internal/kernel/policy.ts"
import { TimeLimit } from "./internal/kernel/TimeLimit.ts"
import { check } from "./internal/options/check.ts"
import * as schemas from "./internal/options/policies.ts"
import { staged } from "./internal/runtime/Staged.ts"
import type { Policy } from "./Policy.ts"

/** The options of `make`. */
export interface Options {
  /** Labels its errors, metrics and events. */
  readonly name?: string | undefined
  /**
   * Lets the caller leave on time while the interrupted work ends in the background, still holding its permits. Only
   * for work that borrows nothing from its caller, such as a transaction. Default: `false`.
   */
  readonly abandon?: boolean | undefined
}

/** A policy that interrupts slow work, and fails with Effect's `TimeoutError`. */
export interface Timeout extends Policy<Cause.TimeoutError> {}

const kind: Kind<TimeLimit> = {
  id: "timeout",
  series: () => [counter("timeout.expirations", "Calls cut off by a timeout or deadline", (limit) => limit.timeouts)]
}

/**
 * Makes a timeout. It is also the deadline of every policy inside it: no call starts and no retry sleeps past it.
 *
 * @example
 * const timeout = yield* Timeout.make("2 seconds")
 * const quote = yield* timeout(askForQuote)
 */
export const make: (duration: Duration.Input, options?: Options) => Effect.Effect<Timeout, never, Scope.Scope> = Effect
  .fnUntraced(function*(duration, input) {
    const options = yield* check("timeout", schemas.namedTimeout, { ...input, duration })
    const reporter = yield* makeReporter(options.name)
    const limit = new TimeLimit(options.duration, options.abandon ?? false, reporter)
    yield* register(kind, reporter.name, limit)
    return asPolicy<Timeout>((work) => staged(limit, work))
  })
