/**
 * The types of what a simulation measures. `Simulation` exports them too.
 *
 * @module
 */
import type * as Duration from "effect/Duration"

/** In milliseconds, and `NaN` where there was nothing to measure. A percentile is at most 1% above the true one. */
export interface Latencies {
  readonly mean: number
  readonly p50: number
  readonly p90: number
  readonly p95: number
  readonly p99: number
  readonly max: number
}

/** What became of the requests that arrived in a period, whenever they ended. */
export interface WorkloadStats {
  /** The sum of the next four. */
  readonly arrived: number
  readonly succeeded: number
  readonly rejected: number
  readonly failed: number
  /** Still running when the simulation ended. */
  readonly unfinished: number
  /** `succeeded / arrived`. */
  readonly successRate: number
  /** Successes a second. Unlike the rest, it counts those that ended in the period. */
  readonly throughput: number
  /** Of the requests that succeeded. */
  readonly latency: Latencies
  /** Of every request, an unfinished one up to the end. */
  readonly latencyOfAll: Latencies
  /** `rejected`, by the reason's tag. */
  readonly rejections: Readonly<Record<string, number>>
  /** `failed`, by the error's tag. */
  readonly failures: Readonly<Record<string, number>>
  /** The calls that a request made to each fake dependency that it reached, on average. 1 means no repeats. */
  readonly amplification: number
}

/** The load on a fake dependency, from all instances. */
export interface DependencyStats {
  /** Calls that reached it. */
  readonly calls: number
  /** The most calls really running at once. */
  readonly peak: number
}

/** What the policies of one name did in all instances, whether or not a fallback hid it. */
export interface CompartmentStats {
  /** Calls that its bulkhead started. */
  readonly admitted: number
  readonly rejected: number
  /** `rejected`, by the bulkhead's reason, or as `Breaker` or `RateLimit`. */
  readonly rejections: Readonly<Record<string, number>>
}

/** A gauge is read at the end of each slice, and summed over the instances. */
export interface GaugeStats {
  readonly mean: number
  readonly min: number
  readonly max: number
  readonly last: number
}

/** One slice of a simulation, or several. */
export interface Period<W extends string = string, G extends string = string> {
  /** Milliseconds from the start. */
  readonly from: number
  readonly to: number
  readonly workloads: Readonly<Record<W, WorkloadStats>>
  readonly dependencies: Readonly<Record<string, DependencyStats>>
  readonly compartments: Readonly<Record<string, CompartmentStats>>
  readonly gauges: Readonly<Record<G, GaugeStats>>
}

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
