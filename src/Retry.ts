/**
 * Tries failed work again, within a budget. A call is repeated only if it is idempotent, or if its error shows that it
 * had no effect. Answers, rejections, defects and interruptions are never retried.
 *
 * @module
 */
import type * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Classifier } from "./internal/compartment/Classifier.ts"
import { makeChecked } from "./internal/compartment/make.ts"
import { standAlone } from "./internal/config/live/standAlone.ts"
import type { Budget, budgetOptions } from "./internal/kernel/Budget.ts"
import { makeRetry, retryDefinition } from "./internal/policies/retry/make.ts"
import * as schemas from "./internal/policies/retry/options.ts"
import type { RetryStats } from "./internal/policies/retry/Retrier.ts"
import type { Policy } from "./Policy.ts"

/** One policy's budget, for another to draw on. */
export type { Budget }

/** In any 10 seconds, further attempts may number the largest of `ratio` of the calls, `minimum` and `times`. */
export interface BudgetOptions extends Schema.Codec.Encoded<typeof budgetOptions> {}

/** The options of a retry inside a `Dependency`. */
export interface Settings<E = never, R = never> extends Omit<typeof schemas.settings.Encoded, "schedule"> {
  /**
   * Its input is the error. Default: exponential from `baseDelay` to `maxDelay`, with full jitter. The compiler does
   * not check that input. `Schedule.exponential` and `Schedule.spaced` never end, so give `times` too.
   */
  readonly schedule?: Schedule.Schedule<unknown, never, E, R> | undefined
}

/** The options of `make`. */
export interface Options<E = never, R = never>
  extends Settings<E, R>, Pick<typeof schemas.options.Encoded, "name" | "classify" | "isFailure">
{
  /** Whether the work is safe to repeat. If not, it is retried only after an error that shows that it had no effect. */
  readonly idempotent: boolean
}

/**
 * Totals since the retry was made. `recovered` counts the calls that succeeded on a retry, and `withheld` those that were
 * not retried because they may have had an effect.
 */
export interface Stats extends RetryStats {}

/** A policy that repeats failed work. It adds only the errors and services of its Schedule. */
export interface Retry<E = never, R = never> extends Policy<E, never, never, R> {
  /** The same policy and budget, with `idempotent` decided for one call. */
  readonly with: (options: { readonly idempotent: boolean }) => Policy<E, never, never, R>
  /** Pass it to `Hedge.make` to share it. */
  readonly budget: Budget | false
  readonly stats: Effect.Effect<Stats>
}

/**
 * Makes a retry policy. It waits at least as long as an error's `retryAfter`, and never sleeps past a deadline.
 *
 * `retryAfter` is a property with a `Duration.Input` on the error or one of its causes, or the `Retry-After` of a 425,
 * 429 or 503. The wait is up to half as long again, so that callers do not all return at once.
 *
 * Retries end early when `retryAfter` is more than `maxDelay`, when the next attempt would be too late or is refused,
 * or when the budget is spent. The caller then gets the error of an attempt that ran. One that may have taken effect is
 * never hidden by a later one that was unsent, throttled or refused, or that met a conflict: a unique violation, a 409
 * or a 412. Any other answer stands, including a conflict that only your `classify` knows.
 *
 * Work can have several steps, each a `Work` promise or a protected call. An attempt has had an effect once a step has
 * succeeded, is still running, has given a Stream's element, or has failed in a way that may have taken effect, even if
 * that error was caught. It is then repeated only if it is idempotent.
 *
 * @example
 * const retry = yield* Retry.make({ times: 2, idempotent: true })
 */
export const make = <E = never, R = never>(options: Options<E, R>): Effect.Effect<Retry<E, R>, never, Scope.Scope> =>
  makeChecked(
    "retry",
    schemas.options,
    options ?? {},
    standAlone(
      retryDefinition,
      (checked, reporter) => makeRetry(checked, checked.idempotent === true, reporter, new Classifier(checked))
    )
  )
