/**
 * Drives your real layers and policies with open-loop traffic, on simulated time. The same seed gives the same result.
 *
 * @module
 */
import type * as Effect from "effect/Effect"
import { simulate } from "./internal/simulate.ts"
import type { Result } from "./Measurements.ts"
import type { Input, LayerError, Names, Scenario, Unmet } from "./Scenario.ts"

export type * from "./Measurements.ts"
export type * from "./Scenario.ts"

/**
 * Runs a scenario. It fails only if a layer does. Real timers or I/O inside it are a defect that says where they began.
 *
 * Promises work if they settle through microtasks or a fake's `promise`. A loop that never sleeps is a defect too.
 * Waiting on something that was open and busy before the run, such as a worker or a database client, is reported only
 * if its answer comes during the run, and otherwise reads as a hung call: build clients in `layer`. A policy made
 * outside keeps its state from run to run, and is missing from `compartments` and `leaks`. Fakes may be made anywhere.
 * A change after `duration`, in a workload or in a fake that the run calls, is an error.
 *
 * Each workload draws from its own random stream, so runs with one seed and different policies get the same arrivals.
 *
 * Memory depends on slices, names and requests in flight, and not on the number of requests. A run has at most 1,000
 * instances, 10,000 slices, 1,000 names of each kind and 250,000 requests in flight. Past 32 kinds of failure, the rest
 * count as `Other`.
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
