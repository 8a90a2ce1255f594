/**
 * Cuts tail latency by starting a further attempt when the first is slow. Only for idempotent work.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { register } from "./internal/compartment/Registry.ts"
import { makeReporter } from "./internal/compartment/Reporter.ts"
import { asPolicy } from "./internal/kernel/policy.ts"
import { check } from "./internal/options/check.ts"
import * as schemas from "./internal/options/policies.ts"
import { hedgeKind, Hedger } from "./internal/policies/hedge/Hedger.ts"
import type { Policy } from "./Policy.ts"
import type { Budget, BudgetOptions } from "./Retry.ts"

/** The options of a hedge, but for its name. Give `delay`, `percentile` or both. */
export interface Settings {
  /** How long an attempt runs before the next starts. With `percentile`, it applies until 100 calls are measured. */
  readonly delay?: Duration.Input | undefined
  /** Takes the delay from the last 1,000 calls, such as `95`. */
  readonly percentile?: number | undefined
  /** Further attempts, up to 10. Default: 1. */
  readonly times?: number | undefined
  /** As for `Retry`. Pass `retry.budget` to share one. */
  readonly budget?: false | BudgetOptions | Budget | undefined
}

/** The options of `make`. */
export interface Options extends Settings {
  /** Labels its metrics and events. */
  readonly name?: string | undefined
}

/** A policy that races attempts. It adds no error. */
export interface Hedge extends Policy {
  /** The same policy, which does not hedge a call that is not `idempotent`. */
  readonly with: (options: { readonly idempotent: boolean }) => Policy
}

/**
 * Makes a hedge. Put it outside the bulkhead: a further attempt then runs only on a free permit, and the loser keeps
 * its own until it ends.
 *
 * @example
 * const hedge = yield* Hedge.make({ percentile: 95 })
 * const page = yield* search.pipe(bulkhead, hedge)
 */
export const make: (options: Options) => Effect.Effect<Hedge, never, Scope.Scope> = Effect.fnUntraced(function*(input) {
  const options = yield* check("hedge", schemas.namedHedge, input)
  const reporter = yield* makeReporter(options.name)
  const hedger = new Hedger(options, reporter)
  yield* register(hedgeKind, reporter.name, hedger)
  return asPolicy<Hedge>((work) => hedger.run(work, true), {
    with: ({ idempotent }) => asPolicy((work) => hedger.run(work, idempotent))
  })
})
