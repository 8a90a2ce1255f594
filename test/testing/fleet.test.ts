import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Dependency } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { Arrivals, Check, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"

class Courier extends Dependency.Service<Courier>()("courier", {
  bulkhead: { limit: 4 },
  fleet: FleetBulkhead.make({ name: "courier", limit: 6 })
}) {}

it.effect("simulated instances share a fleet limit through a shared store", () =>
  Effect.gen(function*() {
    const { call } = yield* FakeDependency.make({ name: "courier", latency: Latency.exponential(200) })
    const simulation = Simulation.run({
      duration: "30 seconds",
      instances: 5,
      shared: FleetStore.layerMemory,
      layer: Courier.layer,
      workloads: { quotes: { arrivals: Arrivals.poisson(50), run: Courier.protect(call) } }
    })
    const result = yield* simulation
    assert.strictEqual(result.total.dependencies.courier.peak, 6)
    assert.isAbove(result.total.compartments["courier (fleet)"].rejected, 0)
    yield* Check.noLeaks(result)
    assert.deepStrictEqual(yield* simulation, result)
  }))
