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
