import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Dependency } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"

const fake = (latency: Latency.Input) => Effect.runSync(FakeDependency.make({ name: "provider", latency }))

it.effect("a flood of reports never delays a checkout within its reservation, and uses all the rest", () =>
  Effect.gen(function*() {
    class Db extends Dependency.Service<Db>()("db", {
      bulkhead: {
        limit: 40,
        queue: { size: 200, maxWait: "2 seconds" },
        partitions: { checkout: { reserved: 10 }, reports: {} }
      }
    }) {}
    const result = yield* Simulation.run({
      duration: "40 seconds",
      layer: Db.layer,
      workloads: {
        reports: {
          arrivals: Arrivals.poisson(300),
          run: Db.with({ partition: "reports" })(fake(Latency.exponential(1000)).call)
        },
        checkout: {
          arrivals: Arrivals.steady(0),
          changes: [{ at: "20 seconds", arrivals: Arrivals.bursts({ size: 10, every: 60 }) }],
          run: Db.with({ partition: "checkout" })(fake(50).call)
        }
      }
    })
    const { checkout } = result.total.workloads
    assert.strictEqual(checkout.successRate, 1)
    assert.closeTo(checkout.latency.max, 50, 0.001)
    assert.strictEqual(result.between("1 second", "20 seconds").dependencies.provider.peak, 30)
    assert.strictEqual(result.between("20 seconds").dependencies.provider.peak, 40)
  }))

it.effect("beside a tenant with 100 times their traffic, twenty others keep 99% of their calls", () =>
  Effect.gen(function*() {
    const successOfOthers = (perKey: boolean) => {
      const queue = { size: 100, maxWait: "1 second" } as const
      class Api extends Dependency.Service<Api>()("api", {
        bulkhead: { limit: 20, queue, perKey: perKey ? { limit: 10, queue: 20 } : undefined }
      }) {}
      const provider = fake(Latency.exponential(100))
      const as = (key: string) => perKey ? Api.with({ key })(provider.call) : Api.protect(provider.call)
      const others = Array.from(
        { length: 20 },
        (_, i) => [`tenant-${i}`, { arrivals: Arrivals.poisson(5), run: as(`tenant-${i}`) }] as const
      )
      return Simulation.run({
        duration: "1 minute",
        layer: Api.layer,
        workloads: { noisy: { arrivals: Arrivals.poisson(500), run: as("noisy") }, ...Object.fromEntries(others) }
      }).pipe(
        Effect.map(({ total }) =>
          Math.min(
            ...Object.entries(total.workloads).flatMap(([name, { successRate }]) => name === "noisy" ? [] : successRate)
          )
        )
      )
    }
    assert.isAtLeast(yield* successOfOthers(true), 0.99)
    assert.isBelow(yield* successOfOthers(false), 0.5)
  }))

it.effect("with 5% of calls 20 times slower, hedging at the 93rd percentile cuts p99 fivefold for under 10% more calls", () =>
  Effect.gen(function*() {
    class Search
      extends Dependency.Service<Search>()("search", { bulkhead: { limit: 100 }, hedge: { percentile: 93 } })
    {}
    // A p99 of e^(2.326 sigma) times the median, for a sigma of 0.25.
    const usual = Latency.lognormal({ median: 50, p99: 50 * Math.exp(2.326 * 0.25) })
    const provider = fake(
      Latency.mixture({ weight: 95, latency: usual }, { weight: 5, latency: Latency.scale(usual, 20) })
    )
    const run = (idempotent: boolean) =>
      Simulation.run({
        duration: "5 minutes",
        layer: Search.layer,
        workloads: { search: { arrivals: Arrivals.poisson(100), run: Search.with({ idempotent })(provider.call) } }
      }).pipe(
        Effect.map(({ total }) => ({
          p99: total.workloads.search.latency.p99,
          calls: total.dependencies.provider.calls
        }))
      )
    const [plain, hedged] = [yield* run(false), yield* run(true)]
    assert.isAtLeast(plain.p99 / hedged.p99, 5)
    assert.isAtMost(hedged.calls / plain.calls, 1.1)
  }))
