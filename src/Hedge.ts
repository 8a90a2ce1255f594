/**
 * Cuts tail latency by starting a further attempt when the first is slow. Only for idempotent work.
 *
 * @module
 */
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Classifier } from "./internal/compartment/Classifier.ts"
import { makeChecked } from "./internal/compartment/make.ts"
import { standAlone } from "./internal/config/live/standAlone.ts"
import type { HedgeStats } from "./internal/policies/hedge/Hedger.ts"
import { hedgeDefinition, makeHedge } from "./internal/policies/hedge/make.ts"
import * as schemas from "./internal/policies/hedge/options.ts"
import type { Policy } from "./Policy.ts"

/** The options of a hedge, but for its name. Give `delay`, `percentile` or both. */
export interface Settings extends Schema.Codec.Encoded<typeof schemas.settings> {}

/** The options of `make`. */
export interface Options extends Schema.Codec.Encoded<typeof schemas.options> {}

/** Totals since the hedge was made: calls that could be hedged, hedges that ran and that won, and those not afforded. */
export interface Stats extends HedgeStats {}

/** A policy that races attempts. It adds no error. */
export interface Hedge extends Policy {
  /** The same policy, which does not hedge a call that is not `idempotent`. */
  readonly with: (options: { readonly idempotent: boolean }) => Policy
  readonly stats: Effect.Effect<Stats>
}

/**
 * Makes a hedge. Put it outside the bulkhead: a further attempt then runs only on a free permit, and the loser keeps
 * its own until it ends.
 *
 * No hedge is sent while the first attempt waits for admission, or after an answer or a throttled error. One that is
 * refused is not counted as a rejection. The caller waits for the interrupted loser as it does after a timeout. If
 * every attempt fails, the caller gets the first attempt's error, or a later one's if only that may have taken effect.
 * Every call is hedged, unless it uses `with({ idempotent: false })`.
 *
 * @example
 * const hedge = yield* Hedge.make({ percentile: 95 })
 * const page = yield* search.pipe(bulkhead, hedge)
 */
export const make: (options: Options) => Effect.Effect<Hedge, never, Scope.Scope> = (input) =>
  makeChecked(
    "hedge",
    schemas.options,
    input,
    standAlone(hedgeDefinition, (options, reporter) => makeHedge(options, reporter, Classifier.builtIn))
  )
