import { assert, describe, it } from "@effect/vitest"
import { Clock, Effect, type Scope } from "effect"
import { Bulkhead, Limit, RateLimit, Timeout } from "effect-bulkhead"
import { Arrivals, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { noisy } from "../../bench/limits/overload.ts"

type Call = Effect.Effect<unknown, unknown>

interface Setup {
  readonly model: FakeDependency.Options
  readonly arrivals: Arrivals.Arrivals
  readonly seconds?: number
  readonly sharing?: Omit<Bulkhead.Settings, "limit">
  /** Default: the bulkhead alone. */
  readonly protect?: (bulkhead: Bulkhead.Bulkhead, call: Call) => Effect.Effect<Call, never, Scope.Scope>
}

/** Runs traffic through a limit that starts at 20, and records that limit ten times a second. */
const simulate = ({ arrivals, model, protect, seconds = 30, sharing }: Setup) =>
  Simulation.run(Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "search", limit: Limit.adaptive({ min: 1, max: 200 }), ...sharing })
    const { call } = yield* FakeDependency.make(model)
    return {
      duration: seconds * 1000,
      slice: 100,
      workloads: { calls: { arrivals, run: protect ? yield* protect(bulkhead, call) : bulkhead(call) } },
      gauges: { limit: Effect.map(bulkhead.stats, ({ limit }) => limit) }
    }
  }))

const staysPut = (setup: Setup) =>
  Effect.map(simulate(setup), ({ total }) => {
    assert.isAbove(total.compartments.search.admitted, 100)
    assert.include(total.gauges.limit, { min: 20, max: 20 })
  })

const within = (millis: number): NonNullable<Setup["protect"]> => (bulkhead, call) =>
  Effect.map(Timeout.make(millis), (timeout) => call.pipe(timeout, bulkhead))

const flood = Arrivals.poisson(500)

describe("an adaptive limit is not moved by", () => {
  it.effect("latency while it is underused", () =>
    staysPut({
      model: { latency: noisy(20), changes: [{ at: "10 seconds", latency: noisy(200) }, { at: 20_000, latency: 2 }] },
      arrivals: Arrivals.poisson(20)
    }))

  it.effect("a few timeouts while it is underused", () =>
    staysPut({ model: { latency: noisy(50) }, arrivals: Arrivals.poisson(50), protect: within(80) }))

  it.effect("callers that cancel", () =>
    staysPut({
      model: { latency: "Infinity" },
      arrivals: flood,
      protect: (bulkhead, call) => Effect.succeed(Effect.raceFirst(bulkhead(call), Effect.sleep(200)))
    }))

  it.effect("waits for a bulkhead inside it", () =>
    staysPut({
      model: { latency: noisy(50) },
      arrivals: flood,
      protect: (bulkhead, call) =>
        Effect.map(
          Bulkhead.make({ name: "pool", limit: 4, queue: { size: 1000, maxWait: "Infinity" } }),
          (pool) => call.pipe(pool, bulkhead)
        )
    }))

  it.effect("waits for a rate limit inside it", () =>
    staysPut({
      model: { latency: 50 },
      arrivals: flood,
      protect: (bulkhead, call) =>
        RateLimit.make({ name: "quota", limit: 5, window: 100, queue: { size: 1000, maxWait: "1 minute" } }).pipe(
          Effect.map((quota) => call.pipe(quota, bulkhead)),
          Effect.provide(RateLimit.layerMemory)
        )
    }))

  it.effect("calls that all fail fast", () =>
    staysPut({ model: { latency: 2, failureRate: 1 }, arrivals: Arrivals.bursts({ size: 50, every: 100 }) }))
})

describe("an adaptive limit", () => {
  for (const [load, perSecond] of [["heavy", 500], ["light", 5]] as const) {
    it.effect(`falls when every call times out at the same latency, under ${load} load`, () =>
      Effect.map(
        simulate({ model: { latency: "Infinity" }, arrivals: Arrivals.steady(perSecond), protect: within(200) }),
        ({ total }) => assert.include(total.gauges.limit, { max: 20, last: 1 })
      ))
  }

  it.effect("is back within seconds of an outage", () =>
    Effect.gen(function*() {
      const changes = [{ at: 10_000, latency: "Infinity" }, { at: 30_000, latency: noisy(50) }] as const
      const model = { latency: noisy(50), changes }
      const result = yield* simulate({ model, arrivals: flood, seconds: 50, protect: within(300) })
      assert.strictEqual(result.between(25_000, 30_000).gauges.limit.max, 1)
      assert.isAbove(result.between(42_000).workloads.calls.successRate, 0.99)
    }))

  it.effect("does not rise when calls begin to fail fast", () =>
    Effect.gen(function*() {
      let calls = 0
      const result = yield* simulate({
        model: { latency: 50, capacity: 10 },
        arrivals: Arrivals.steady(1000),
        protect: (bulkhead, call) =>
          Effect.succeed(bulkhead(Effect.flatMap(
            Clock.currentTimeMillis,
            (now) => now > 15_000 && calls++ % 5 < 3 ? Effect.fail("busy") : call
          )))
      })
      assert.isAbove(result.between(15_000).workloads.calls.failed, 1000)
      const before = result.between(10_000, 15_000).gauges.limit.max
      assert.isAtMost(result.between(15_000).gauges.limit.mean, before)
    }))

  it.effect("gets out of the way of a dependency that never slows", () =>
    Effect.map(
      simulate({ model: { latency: noisy(100) }, arrivals: flood }),
      (result) => assert.isAbove(result.between("10 seconds").workloads.calls.successRate, 0.999)
    ))

  for (const times of [2, 4]) {
    it.effect(`soon takes the traffic again when a dependency that is never crowded gets ${times} times slower`, () =>
      Effect.gen(function*() {
        const model = { latency: noisy(120), changes: [{ at: 20_000, latency: noisy(120 * times) }] }
        const result = yield* simulate({ model, arrivals: Arrivals.poisson(60), seconds: 120, protect: within(2000) })
        assert.isAtLeast(result.total.gauges.limit.min, 5)
        assert.isAbove(result.between(75_000).workloads.calls.successRate, 0.95)
      }))
  }

  it.effect("grows to take bursts", () =>
    Effect.map(
      simulate({ model: { latency: noisy(50) }, arrivals: Arrivals.bursts({ size: 60, every: 500 }), seconds: 60 }),
      (result) => assert.isAbove(result.between("40 seconds").workloads.calls.successRate, 0.99)
    ))

  it.effect("does not take the wait in its own queue for latency", () =>
    Effect.gen(function*() {
      const queue = { size: 500, maxWait: "Infinity" } as const
      const result = yield* simulate({ model: { latency: 50, capacity: 10 }, arrivals: flood, sharing: { queue } })
      const { gauges, workloads } = result.between("10 seconds")
      assert.isAbove(workloads.calls.latency.mean, 2000)
      assert.isAbove(workloads.calls.throughput, 190)
      assert.isBelow(gauges.limit.max, 20)
    }))

  it.effect("follows capacity although idle reservations keep it from ever filling", () =>
    Effect.gen(function*() {
      const result = yield* simulate({
        model: { latency: 100, capacity: 25, changes: [{ at: 30_000, capacity: 8 }] },
        arrivals: flood,
        seconds: 70,
        sharing: { partitions: { checkout: { reserved: 10 } } }
      })
      assert.isAbove(result.between(20_000, 30_000).workloads.calls.throughput, 225)
      const { latency, throughput } = result.between(50_000).workloads.calls
      assert.isAbove(throughput, 72)
      assert.isBelow(latency.mean, 200)
    }))

  it.effect("recovers from an outage in which it fell below the weight of its calls", () =>
    Effect.gen(function*() {
      const result = yield* simulate({
        model: { latency: "Infinity", changes: [{ at: 15_000, latency: 50 }] },
        arrivals: Arrivals.steady(100),
        seconds: 40,
        protect: (bulkhead, call) =>
          Effect.map(Timeout.make(200), (timeout) => call.pipe(timeout, bulkhead.with({ weight: 5 })))
      })
      assert.isAtMost(result.total.gauges.limit.min, 6)
      assert.isAbove(result.between(30_000).workloads.calls.successRate, 0.99)
    }))
})
