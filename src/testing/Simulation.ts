/**
 * Drives your real layers and policies with open-loop traffic, on simulated time. The same seed gives the same result.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Arrivals } from "./Arrivals.ts"
import type { Period } from "./internal/record/types.ts"
import type { LayerError, Names, Unmet } from "./internal/scenarioTypes.ts"
import { simulate } from "./internal/simulate.ts"

export type {
  CompartmentStats,
  DependencyStats,
  GaugeStats,
  Latencies,
  Period,
  WorkloadStats
} from "./internal/record/types.ts"
export type { NotInScenarioLayer } from "./internal/scenarioTypes.ts"

/** One request of a workload. */
export interface Arrival {
  /** Counts the workload's requests from 0. */
  readonly index: number
  /** The instance that serves it. They take turns. */
  readonly instance: number
  /** Milliseconds from the start. */
  readonly at: number
}

/** One kind of request. */
export interface Workload<R = never> {
  readonly arrivals: Arrivals
  /** Other arrivals, each from its time on. */
  readonly changes?: ReadonlyArray<{ readonly at: Duration.Input; readonly arrivals: Arrivals }> | undefined
  readonly run: Effect.Effect<unknown, unknown, R> | ((arrival: Arrival) => Effect.Effect<unknown, unknown, R>)
}

/** How far a long run has come. Times are simulated milliseconds. */
export interface Progress {
  readonly elapsed: number
  readonly duration: number
  readonly requests: number
}

/** What to simulate. Name one with `satisfies Scenario<unknown>`, which keeps its names and services in its type. */
export interface Scenario<R = never> {
  /** How long requests arrive for: up to 30 days. */
  readonly duration: Duration.Input
  readonly workloads: Readonly<Record<string, Workload<R>>>
  /** Your service. It is built afresh for each instance. */
  readonly layer?: Layer.Layer<never, unknown, R> | undefined
  /** Built once, and provided to every instance. */
  readonly shared?: Layer.Layer<never, unknown> | undefined
  /** Default: 1. */
  readonly instances?: number | undefined
  /** Default: 1. */
  readonly seed?: number | string | undefined
  /** The length of a slice of the result. Default: a second, and longer for a run of over 10 minutes. */
  readonly slice?: Duration.Input | undefined
  /** How long work may go on after the last arrival before it counts as unfinished. Default: 1 minute. */
  readonly settle?: Duration.Input | undefined
  /** Numbers of your own, such as an adaptive limit, to read at the end of each slice. */
  readonly gauges?: Readonly<Record<string, Effect.Effect<number, never, R>>> | undefined
  /** Runs in each instance from the start, to do what an operator would: sleep, then resize a bulkhead. */
  readonly script?: Effect.Effect<unknown, never, R> | undefined
  /** Whether the layers and workloads log. Default: `false`. */
  readonly logs?: boolean | undefined
  /** Called every two real seconds. Default: a line on stderr. */
  readonly onProgress?: ((progress: Progress) => void) | undefined
}

/** A scenario, or an Effect that makes policies and fakes inside the simulation and returns one. */
export type Input<S, E = never> = S | Effect.Effect<S, E, Scope.Scope>

/** What a simulation measured. It prints as a table. */
export interface Result<W extends string = string, G extends string = string> {
  readonly total: Period<W, G>
  readonly slices: ReadonlyArray<Period<W, G>>
  /** What was still running, held or queued once the time to settle was up, in words. */
  readonly leaks: ReadonlyArray<string>
  /** What makes the figures misleading, in words: live bulkheads that shared a name. */
  readonly warnings: ReadonlyArray<string>
  readonly instances: number
  /** The whole slices from `from` to `to`, which defaults to the end. Any other range throws. */
  between(from: Duration.Input, to?: Duration.Input): Period<W, G>
  toString(): string
}

/**
 * Runs a scenario. It fails only if a layer does. Real timers or I/O inside it are a defect that says where they began.
 *
 * @example
 * Simulation.run({
 *   duration: "1 minute",
 *   layer: Delivery.layer,
 *   workloads: { quotes: { arrivals: Arrivals.poisson(100), run: Delivery.protect(provider.call) } }
 * })
 */
export const run = <S extends Scenario<unknown>, E = never>(
  scenario: Input<S, E>
): Effect.Effect<Result<Names<S, "workloads">, Names<S, "gauges">>, E | LayerError<S>, Unmet<S>> =>
  simulate(scenario) as Effect.Effect<never>
