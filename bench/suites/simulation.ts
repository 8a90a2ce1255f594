// Poisson arrivals at 100 a second through one dependency, on the simulator's clock and on Effect's TestClock.
import { Effect, Random } from "effect"
import { Dependency } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { type Case, nanosPerCall } from "../harness/suite.ts"

const PER_SECOND = 100

class Provider extends Dependency.Service<Provider>()("provider", {
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" } },
  breaker: {},
  retry: { times: 2 },
  idempotent: true
}) {}

const request = Effect.map(
  FakeDependency.make({ name: "provider", latency: Latency.exponential(50), failureRate: 0.01 }),
  ({ call }) => Provider.protect(call)
)

const simulated = (seconds: number) =>
  Effect.flatMap(request, (run) =>
    Simulation.run({
      duration: seconds * 1000,
      layer: Provider.layer,
      workloads: { calls: { arrivals: Arrivals.poisson(PER_SECOND), run } },
      onProgress: () => {}
    }))

/** It records nothing, which favours it. */
const onTestClock = (seconds: number) =>
  Effect.gen(function*() {
    const run = yield* request
    const gap = Effect.flatMap(Random.next, (random) => Effect.sleep(-Math.log(1 - random) * 1000 / PER_SECOND))
    yield* Effect.forkChild(Effect.forever(Effect.andThen(gap, Effect.forkChild(run, { startImmediately: true }))))
    yield* TestClock.adjust(seconds * 1000)
  }).pipe(Effect.provide(Provider.layer), Effect.provide(TestClock.layer()), Random.withSeed(1))

const trial = (seconds: number, run: (seconds: number) => Effect.Effect<unknown>) => async () => ({
  measure: nanosPerCall(seconds * PER_SECOND, () => Effect.runPromise(run(seconds)))
})

export const cases: ReadonlyArray<Case> = [
  ...[1, 10].map((minutes) => ({
    name: `${minutes} simulated ${minutes === 1 ? "minute" : "minutes"} at 100 requests a second`,
    unit: "ns/request",
    contenders: { Simulation: trial(minutes * 60, simulated), TestClock: trial(minutes * 60, onTestClock) }
  })),
  {
    name: "1 simulated hour at 100 requests a second",
    unit: "seconds",
    contenders: {
      Simulation: async () => {
        const measure = nanosPerCall(1, () => Effect.runPromise(simulated(3600)))
        return { measure: async () => await measure() / 1e9 }
      }
    }
  }
]
