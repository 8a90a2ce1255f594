import { Clock, Effect } from "effect"
import { Bulkhead, type Limit } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"

/** A stretch of time in which the dependency does not change. */
export interface Phase {
  readonly capacity: number
  /** The mean latency in milliseconds, up to `capacity` calls in flight. */
  readonly unloaded: number
}

export interface Variant {
  readonly phases: ReadonlyArray<Phase>
  /** The latency for a given mean. */
  readonly shape: (mean: number) => Latency.Input
  /** Past its capacity the dependency answers 429 after 50 ms, and never slows down. */
  readonly throttles?: boolean
}

export const steps = (...unloaded: [number, number, number]): Array<Phase> =>
  [50, 10, 80].map((capacity, index) => ({ capacity, unloaded: unloaded[index] }))

export const constant: Variant["shape"] = (mean) => mean

/** Lognormal, with a sigma of 0.5. */
export const noisy: Variant["shape"] = (mean) => {
  const median = mean * Math.exp(-0.125)
  return Latency.lognormal({ median, p99: median * 3.2 })
}

/** Lognormal, with a sigma of 1: one call in a hundred takes ten times the median. */
export const wide: Variant["shape"] = (mean) => {
  const median = mean * Math.exp(-0.5)
  return Latency.lognormal({ median, p99: median * 10.24 })
}

const mixed: Variant["shape"] = (mean) =>
  Latency.mixture({ weight: 1, latency: mean * 0.1 }, { weight: 1, latency: mean * 1.9 })

export const variants: Record<string, Variant> = {
  "Plain": { phases: steps(50, 50, 50), shape: constant },
  "Noisy": { phases: steps(50, 50, 50), shape: noisy },
  "Mixed": { phases: steps(50, 50, 50), shape: mixed },
  "Tripled": { phases: steps(50, 150, 150), shape: constant }
}

export interface Run extends Variant {
  readonly limit: number | Limit.Limit
  /** The length of each phase, and how much of its start is not judged. */
  readonly seconds: number
  readonly grace: number
  readonly seed: number
  readonly instances?: number
  readonly queue?: Bulkhead.QueueOptions
}

/** The successes a second that no limit can beat. */
export const ceiling = ({ capacity, unloaded }: Phase): number => capacity * 1000 / unloaded

const tooManyRequests = Effect.delay(Effect.fail({ status: 429 }), 50)

/**
 * Offers twice what the dependency can take. Gives each phase's successes a second, their latency over the unloaded
 * one, and the share of the calls let through that failed.
 */
export const overload = Effect.fnUntraced(function*(run: Run) {
  const { grace, instances = 1, limit, phases, queue, seconds, seed, shape, throttles } = run
  const at = (phase: number) => phase * seconds * 1000
  const result = yield* Simulation.run(Effect.gen(function*() {
    const dependency = yield* FakeDependency.make({
      changes: phases.map(({ capacity, unloaded }, index) => ({ at: at(index), capacity, latency: shape(unloaded) }))
    })
    const startedAt = yield* Clock.currentTimeMillis
    const throttled = Effect.gen(function*() {
      const phase = Math.floor(((yield* Clock.currentTimeMillis) - startedAt) / at(1))
      const { capacity } = phases[Math.min(phase, phases.length - 1)]
      return yield* (yield* dependency.running) < capacity ? dependency.call : tooManyRequests
    })
    const call: Effect.Effect<void, unknown> = throttles ? throttled : dependency.call
    const calls = yield* Effect.forEach(
      Array.from({ length: instances }, (_, index) => `instance ${index}`),
      (name) => Effect.map(Bulkhead.make({ name, limit, queue }), (bulkhead) => bulkhead(call))
    )
    const changes = phases.map((phase, index) => ({ at: at(index), arrivals: Arrivals.poisson(2 * ceiling(phase)) }))
    return {
      seed,
      duration: at(phases.length),
      slice: Math.max(1000, phases[0].unloaded / 2),
      onProgress: () => {},
      workloads: {
        calls: {
          arrivals: changes[0].arrivals,
          changes: changes.slice(1),
          run: ({ index }: Simulation.Arrival) => calls[index % instances]
        }
      }
    }
  }))
  return phases.map((phase, index) => {
    const { calls } = result.between(at(index) + grace * 1000, at(index + 1)).workloads
    const { failed, latency, succeeded, throughput } = calls
    return { throughput, slowdown: latency.mean / phase.unloaded, failing: failed / (failed + succeeded) }
  })
})

/** Offers 20 calls a second to a dependency that takes 4 seconds and is never crowded. Gives each minute's share served. */
export const healthy = Effect.fnUntraced(function*(limit: Limit.Limit, shape: Variant["shape"], seed: number) {
  const minutes = [0, 1, 2]
  const result = yield* Simulation.run(Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "model", limit })
    const { call } = yield* FakeDependency.make({ latency: shape(4000) })
    const calls = { arrivals: Arrivals.poisson(20), run: bulkhead(call) }
    return { seed, duration: minutes.length * 60_000, slice: 1000, onProgress: () => {}, workloads: { calls } }
  }))
  return minutes.map((minute) => result.between(minute * 60_000, (minute + 1) * 60_000).workloads.calls.successRate)
})
