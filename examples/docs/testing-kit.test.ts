import { assert, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Bulkhead, CircuitBreaker } from "effect-bulkhead"
import { Arrivals, Chaos, Check, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { Api, estimate, layer } from "./guide/shop.ts"

it.effect("checkout survives a slow courier", () =>
  Effect.gen(function*() {
    const courier = yield* FakeDependency.make({
      latency: "50 millis",
      changes: [{ at: "10 seconds", latency: "8 seconds" }]
    })
    const result = yield* Simulation.run({
      duration: "30 seconds",
      layer,
      workloads: {
        estimate: { arrivals: Arrivals.poisson(100), run: Api.protect(estimate(courier.promise)) },
        checkout: { arrivals: Arrivals.poisson(20), run: Api.protect(Effect.sleep("20 millis")) }
      }
    })
    yield* Check.contained(result, { workload: "checkout", whileSick: "courier", p99: "50 millis" })
    yield* Check.noLeaks(result)
  }))

// #region by-hand
it.effect("a call that ignores cancellation keeps its permit", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
    const db = yield* FakeDependency.make({ ignoresCancellation: true })

    const caller = yield* Effect.forkChild(bulkhead(db.call), { startImmediately: true })
    yield* Fiber.interrupt(caller)
    assert.strictEqual((yield* Effect.flip(bulkhead(db.call)))._tag, "BulkheadError")

    yield* db.finish
    assert.strictEqual((yield* bulkhead.stats).active, 0)
    assert.strictEqual(yield* db.peak, 1)
  }))
// #endregion

// #region chaos
it.effect("injected failures open the breaker", () =>
  Effect.gen(function*() {
    const breaker = yield* CircuitBreaker.make({ name: "db" })
    const query = Effect.succeed("row")
    const chaos = yield* Chaos.make({ failure: { rate: 0.9 }, seed: 7 })
    const call = query.pipe(chaos, breaker)

    yield* chaos.enable
    yield* Effect.replicateEffect(Effect.ignore(call), 50)
    assert.strictEqual(yield* breaker.state, "Open")
  }))
// #endregion
