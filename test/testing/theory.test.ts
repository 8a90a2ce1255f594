import { assert, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"

const SERVICE_MILLIS = 100
const ARRIVALS = 100_000

/** The M/M/c/K queue: c servers, and at most K calls in the system. With K = c, `rejected` is Erlang B. */
const predict = (c: number, K: number, erlangs: number) => {
  const weights = [1]
  for (let n = 1; n <= K; n++) weights.push(weights[n - 1] * erlangs / Math.min(n, c))
  const total = weights.reduce((a, b) => a + b)
  const rejected = weights[K] / total
  const queued = weights.reduce((sum, weight, n) => sum + Math.max(0, n - c) * weight / total, 0)
  return { rejected, meanWait: queued * SERVICE_MILLIS / (erlangs * (1 - rejected)) }
}

const measure = Effect.fnUntraced(function*(c: number, K: number, erlangs: number) {
  const perSecond = erlangs * 1000 / SERVICE_MILLIS
  let waited = 0
  const { total } = yield* Simulation.run(Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: c, queue: { size: K - c, maxWait: "Infinity" } })
    const db = yield* FakeDependency.make({ name: "db", latency: Latency.exponential(SERVICE_MILLIS) })
    const now = Effect.map(Clock.monotonicTimeNanos, (nanos) => Number(nanos) / 1e6)
    const run = ({ at }: Simulation.Arrival) =>
      bulkhead(Effect.flatMap(now, (startedAt) => {
        waited += startedAt - at
        return db.call
      }))
    const workloads = { calls: { arrivals: Arrivals.poisson(perSecond), run } }
    return { duration: ARRIVALS / perSecond * 1000, workloads, onProgress: () => {} }
  }))
  const { arrived, rejected, succeeded } = total.workloads.calls
  assert.closeTo(arrived, ARRIVALS, 1000)
  assert.strictEqual(total.dependencies.db.peak, c)
  return { rejected: rejected / arrived, meanWait: waited / succeeded }
})

for (const [limit, erlangs, share] of [[8, 6, 0.122], [10, 5, 0.018]]) {
  it.effect(`a limit of ${limit} at ${erlangs} erlangs rejects what Erlang B says`, () =>
    Effect.gen(function*() {
      const { rejected } = predict(limit, limit, erlangs)
      assert.closeTo(rejected, share, 0.0005)
      assert.closeTo((yield* measure(limit, limit, erlangs)).rejected, rejected, 0.01)
    }))
}

it.effect("8 permits and 4 places at 7 erlangs wait as long as M/M/c/K says", () =>
  Effect.gen(function*() {
    const expected = predict(8, 12, 7)
    const actual = yield* measure(8, 12, 7)
    assert.closeTo(actual.meanWait / expected.meanWait, 1, 0.05)
    assert.closeTo(actual.rejected, expected.rejected, 0.01)
  }))

for (
  const [name, latency, expected] of [
    ["exponential", Latency.exponential(100), { mean: 100, p50: 69.3, p99: 460.5 }],
    ["lognormal", Latency.lognormal({ median: 40, p99: 200 }), { p50: 40, p99: 200 }],
    ["scaled", Latency.scale(Latency.constant(10), 3), { mean: 30, max: 30 }],
    ["mixed", Latency.mixture({ weight: 95, latency: 10 }, { weight: 5, latency: 200 }), {
      mean: 19.5,
      p90: 10,
      p99: 200
    }]
  ] as const
) {
  it.effect(`${name} latency has the figures of its distribution`, () =>
    Effect.gen(function*() {
      const { call } = yield* FakeDependency.make({ latency })
      const workloads = { calls: { arrivals: Arrivals.steady(1000), run: call } }
      const measured = (yield* Simulation.run({ duration: "30 seconds", workloads })).total.workloads.calls.latency
      for (const [key, value] of Object.entries(expected)) {
        assert.closeTo(measured[key as keyof typeof measured] / value, 1, 0.05, key)
      }
    }))
}
