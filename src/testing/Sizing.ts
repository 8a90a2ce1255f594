/**
 * Choosing a limit from evidence.
 *
 * @module
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { check, checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import { sweepTable } from "./internal/report/tables.ts"
import { toText } from "./internal/report/text.ts"
import type { LayerError, Names, Unmet } from "./Scenario.ts"
import * as Simulation from "./Simulation.ts"

/** What is around a bulkhead. Give the parts that you know. */
export interface Surroundings {
  /** The slots that its calls occupy and other work needs too, such as request handlers or a common pool. */
  readonly sharedPool?: number | undefined
  /** The connections that its own calls go through. */
  readonly connectionPool?: number | undefined
  /** The most instances that normally run, each with this limit. Default: 1, or in a sweep the scenario's. */
  readonly instances?: number | undefined
  /** The extra instances that run beside them during a rollout. Default: 0. */
  readonly rolloutOverlap?: number | undefined
  /** The calls that the provider can take at once, from the whole fleet. */
  readonly providerCapacity?: number | undefined
}

/** Something wrong with a limit. */
export interface Finding {
  /**
   * In this order: `limit >= sharedPool`, `limit > connectionPool`, and `limit * (instances + rolloutOverlap) >
   * providerCapacity`.
   */
  readonly _tag: "NeverEngages" | "OverConnectionPool" | "OverProviderCapacity"
  readonly message: string
  /** The largest limit without this fault. 0 means that there is none. */
  readonly atMost: number
}

const surroundingFields = {
  sharedPool: Schema.optional(F.whole(1)),
  connectionPool: Schema.optional(F.whole(1)),
  instances: Schema.optional(F.whole(1)),
  rolloutOverlap: Schema.optional(F.whole(0)),
  providerCapacity: Schema.optional(F.whole(1))
}

const Review = Schema.Struct({ limit: F.whole(1), ...surroundingFields })

/**
 * What is wrong with a limit, by arithmetic alone. An empty list is a pass.
 *
 * @example
 * Sizing.review({ limit: 8, sharedPool: 40, instances: 10, rolloutOverlap: 3, providerCapacity: 100 })
 */
export const review = (options: Surroundings & { readonly limit: number }): ReadonlyArray<Finding> => {
  const {
    connectionPool = Infinity,
    instances = 1,
    limit,
    providerCapacity = Infinity,
    rolloutOverlap = 0,
    sharedPool = Infinity
  } = checkNow("Sizing.review", Review, options)
  const fleet = instances + rolloutOverlap
  const each = Math.floor(providerCapacity / fleet)
  const findings: ReadonlyArray<Finding> = [
    {
      _tag: "NeverEngages",
      atMost: sharedPool - 1,
      message:
        `A limit of ${limit} can never engage: the pool of ${sharedPool} that it shares runs out first, for everyone.`
    },
    {
      _tag: "OverConnectionPool",
      atMost: connectionPool,
      message:
        `A limit of ${limit} is over the ${connectionPool} connections beneath it: up to ${limit - connectionPool} ` +
        "admitted calls wait in the pool, outside the bulkhead's queue and its maxWait."
    },
    {
      _tag: "OverProviderCapacity",
      atMost: each,
      message: `A limit of ${limit} lets the fleet send ${limit * fleet} calls at once (instances: ${instances}` +
        `${rolloutOverlap > 0 ? `, and ${rolloutOverlap} more in a rollout` : ""}), and the provider can take ` +
        `${providerCapacity}. Use ${each > 0 ? `at most ${each}, or ` : ""}a FleetBulkhead.`
    }
  ]
  return findings.filter(({ atMost }) => limit > atMost)
}

/** One limit's run. */
export interface Candidate<W extends string = string, G extends string = string> {
  readonly limit: number
  readonly result: Simulation.Result<W, G>
  readonly findings: ReadonlyArray<Finding>
}

/** The candidates, in the order given. It prints as a table of the trade-off, with the findings beneath. */
export interface Sweep<W extends string = string, G extends string = string> {
  readonly candidates: ReadonlyArray<Candidate<W, G>>
  toString(): string
}

const SweepOptions = Schema.Struct({
  limits: Schema.Array(F.whole(1))
    .check(Schema.makeFilter(({ length }) => (length > 0 && length <= 100) || "expected 1 to 100 limits"))
    .annotateKey({ messageMissingKey: "expected 1 to 100 limits" }),
  scenario: F.callback(),
  ...surroundingFields
})

/**
 * Runs the scenario once for each limit. With one seed, every run gets the same arrivals. It takes 1 to 100 limits.
 *
 * @example
 * Sizing.sweep({
 *   limits: [4, 8, 16],
 *   scenario: (limit) => ({ duration: "1 minute", layer: Delivery.layerWith({ bulkhead: { limit } }), workloads })
 * })
 */
export const sweep = <S extends Simulation.Scenario<unknown>, E = never>(
  options: Surroundings & {
    readonly limits: ReadonlyArray<number>
    readonly scenario: (limit: number) => Simulation.Input<S, E>
  }
): Effect.Effect<Sweep<Names<S, "workloads">, Names<S, "gauges">>, E | LayerError<S>, Unmet<S>> =>
  Effect.gen(function*() {
    const { limits, scenario: _, ...surroundings } = yield* check("Sizing.sweep", SweepOptions, options)
    const candidates = yield* Effect.forEach(
      limits,
      (limit) =>
        Effect.map(Simulation.run(options.scenario(limit)), (result) => ({
          limit,
          result,
          findings: review({ ...surroundings, limit, instances: surroundings.instances ?? result.instances })
        }))
    )
    const toString = (): string =>
      [toText(sweepTable(candidates)), ...candidates.flatMap(({ findings }) => findings.map(({ message }) => message))]
        .join("\n")
    return { candidates, toString, [Symbol.for("nodejs.util.inspect.custom")]: toString }
  })
