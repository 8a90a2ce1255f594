import { Effect } from "effect"
import { Balancer } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"
import { type Baseline, leastLoaded, peakEwma, roundRobin } from "./baselines.ts"

const MEMBERS = 11
const TIMEOUT = "1 second"

export const sicknesses = {
  "takes 2 s": { latency: "2 seconds" },
  "fails at once": { latency: "1 millis", failureRate: 1 }
} satisfies Record<string, FakeDependency.Model>

type Fakes = ReadonlyArray<FakeDependency.FakeDependency>

const through = (baseline: Baseline) => (fakes: Fakes) =>
  Effect.sync(() => baseline(fakes.length)((index) => Effect.timeout(fakes[index].call, TIMEOUT)))

export const contenders = {
  "Balancer": (fakes: Fakes) =>
    Effect.map(
      Balancer.make({ name: "api", members: Object.fromEntries(fakes.entries()), each: { timeout: TIMEOUT } }),
      (balancer) => balancer.run((fake) => fake.call)
    ),
  "Round robin": through(roundRobin),
  "Least loaded": through(leastLoaded),
  "Peak EWMA": through(peakEwma)
}

export interface Run {
  readonly contender: keyof typeof contenders
  readonly sickness: keyof typeof sicknesses
  /** The median latency of a member that is well. Its 99th percentile is twice that. */
  readonly millis: number
  readonly seconds: number
  readonly seed: number
}

/** 1,000 calls a second to 11 members, with no retry or hedge. One member is sick for the middle half of the run. */
export const oneSick = ({ contender, millis, seconds, seed, sickness }: Run) =>
  Simulation.run(Effect.gen(function*() {
    const well = { latency: Latency.lognormal({ median: millis, p99: 2 * millis }), failureRate: 0 }
    const changes = [{ at: seconds * 250, ...sicknesses[sickness] }, { at: seconds * 750, ...well }]
    const fakes = yield* Effect.forEach(
      Array.from({ length: MEMBERS }),
      (_, index) => FakeDependency.make({ name: `member ${index}`, ...well, changes: index === 0 ? changes : [] })
    )
    const run = yield* contenders[contender](fakes)
    return {
      seed,
      duration: seconds * 1000,
      workloads: { calls: { arrivals: Arrivals.poisson(1000), run } },
      onProgress: () => {}
    }
  })).pipe(Effect.map(({ total }) => total.workloads.calls))
