import { it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Arrivals, Check, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { checkout, Courier, layer, quote } from "./testing-service.ts"

const SlowCourier = Layer.effect(
  Courier,
  Effect.gen(function*() {
    const changes = [{ at: 10_000, latency: "8 seconds" }, { at: 30_000, latency: "50 millis" }] as const
    const fake = yield* FakeDependency.make({ name: "courier", latency: "50 millis", changes })
    return { price: () => Effect.as(fake.call, 499) }
  })
)

it.effect("checkout survives a slow courier", () =>
  Effect.gen(function*() {
    const result = yield* Simulation.run({
      duration: "1 minute",
      layer: Layer.merge(layer, SlowCourier),
      workloads: {
        quote: { arrivals: Arrivals.poisson(40), run: quote("order-1") },
        checkout: { arrivals: Arrivals.poisson(20), run: checkout }
      }
    })
    yield* Check.contained(result, { workload: "checkout", whileSick: "quote", p99: "50 millis" })
    yield* Check.recovered(result, { workload: "quote", by: "35 seconds", successRate: 0.99 })
    yield* Check.noLeaks(result)
  }))
