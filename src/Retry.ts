/**
 * Tries failed work again, within a budget. Rejections, defects and interruptions are never retried.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { register } from "./internal/compartment/Registry.ts"
import { makeReporter } from "./internal/compartment/Reporter.ts"
import type * as internal from "./internal/kernel/Budget.ts"
import { asPolicy } from "./internal/kernel/policy.ts"
import { check } from "./internal/options/check.ts"
import * as schemas from "./internal/options/policies.ts"
import { Retrier, retryKind } from "./internal/policies/retry/Retrier.ts"
import { staged } from "./internal/runtime/Staged.ts"
import type { Policy } from "./Policy.ts"

/** One policy's budget, for another to draw on. */
export type Budget = internal.Budget

/** In any 10 seconds, further attempts may number the largest of `ratio` of the calls, `minimum` and `times`. */
export interface BudgetOptions {
  /** Default: 0.2. */
  readonly ratio?: number | undefined
  /** Default: 100. */
  readonly minimum?: number | undefined
}

/** The options of a retry inside a `Dependency`. */
export interface Settings<E = never, R = never> {
  /** Retries after the first attempt. Default: 2, or as many as `schedule` gives. */
  readonly times?: number | undefined
  /** Its input is the error. Default: exponential from `baseDelay` to `maxDelay`, with full jitter. */
  readonly schedule?: Schedule.Schedule<unknown, never, E, R> | undefined
  /** Default: 100 milliseconds. */
  readonly baseDelay?: Duration.Input | undefined
  /** Also the longest `retryAfter` to wait for: an error that asks for more ends the retries. Default: 10 seconds. */
  readonly maxDelay?: Duration.Input | undefined
  /** Retries only the errors that it accepts. */
  readonly while?: ((error: unknown) => boolean) | undefined
  /** `false` turns the budget off. */
  readonly budget?: false | BudgetOptions | Budget | undefined
}

/** The options of `make`. */
export interface Options<E = never, R = never> extends Settings<E, R> {
  /** Labels its metrics and events. */
  readonly name?: string | undefined
  /** The work is safe to repeat, so timeouts are retried too. Default: `false`. */
  readonly idempotent: boolean
  readonly classify?: ((error: unknown) => "answer" | "throttled" | "unsent" | "failure" | undefined) | undefined
  readonly isFailure?: ((error: unknown) => boolean) | undefined
}

/** A policy that repeats failed work. It adds only the errors and services of its Schedule. */
export interface Retry<E = never, R = never> extends Policy<E, never, never, R> {
  /** The same policy and budget, with `idempotent` decided for one call. */
  readonly with: (options: { readonly idempotent: boolean }) => Policy<E, never, never, R>
  /** Pass it to `Hedge.make` to share it. */
  readonly budget: Budget | false
}

/**
 * Makes a retry policy. It waits at least as long as an error's `retryAfter`, and never sleeps past a deadline.
 *
 * @example
 * const retry = yield* Retry.make({ times: 2 })
 */
export const make: <E = never, R = never>(options: Options<E, R>) => Effect.Effect<Retry<E, R>, never, Scope.Scope> =
  Effect.fnUntraced(function*<E, R>(input: Options<E, R> = { idempotent: false }) {
    const options = yield* check("retry", schemas.namedRetry, input)
    const reporter = yield* makeReporter(options.name)
    const retrier = new Retrier(options, reporter)
    yield* register(retryKind, reporter.name, retrier)
    const [once, repeatable] = [retrier.stage(false), retrier.stage(true)].map((stage) =>
      asPolicy<Policy<E, never, never, R>>((work) => staged(stage, work))
    )
    const usual = options.idempotent === true ? repeatable : once
    return asPolicy<Retry<E, R>>((work) => usual(work), {
      with: ({ idempotent }) => idempotent ? repeatable : once,
      budget: retrier.budget ?? false
    })
  })
