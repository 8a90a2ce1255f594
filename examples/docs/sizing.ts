import { Effect, Layer } from "effect"
import { Dependency } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Sizing } from "effect-bulkhead/testing"

// #region sweep
class Handlers extends Dependency.Service<Handlers>()("handlers", { bulkhead: { limit: 40 } }) {}
class Delivery extends Dependency.Service<Delivery>()("delivery", { timeout: "2 seconds", bulkhead: { limit: 8 } }) {}

const sweep = Effect.gen(function*() {
  const latency = Latency.exponential("100 millis")
  const changes = [{ at: 60_000, latency: 8000 }, { at: 80_000, latency }]
  const courier = yield* FakeDependency.make({ name: "courier", latency, changes })
  const workloads = {
    quote: { arrivals: Arrivals.poisson(50), run: courier.call.pipe(Delivery.protect, Handlers.protect) },
    checkout: { arrivals: Arrivals.poisson(100), run: Effect.sleep("50 millis").pipe(Handlers.protect) }
  }
  return yield* Sizing.sweep({
    limits: [4, 8, 16, 32],
    scenario: (limit) => ({
      duration: "2 minutes",
      layer: Layer.merge(Handlers.layer, Delivery.layerWith({ bulkhead: { limit } })),
      workloads
    })
  })
})

console.log(await Effect.runPromise(sweep))
// #endregion

// #region review
const findings = Sizing.review({ limit: 16, connectionPool: 10, instances: 6, providerCapacity: 100 })
// #endregion
for (const { message } of findings) console.log(message)
