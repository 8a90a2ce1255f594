// The shop's incident on simulated time: its own logic, HTTP client and policies, with only the network replaced.
import { Effect, Layer } from "effect"
import { Rejection } from "effect-bulkhead"
import { Arrivals, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { HttpClient, HttpClientResponse } from "effect/http"
import { Database } from "../shop/Database.ts"
import { NoDelivery } from "../shop/incident/NoDelivery.ts"
import { plan } from "../shop/incident/plan.ts"
import { Delivery, Operations } from "../shop/policies.ts"
import { Provider } from "../shop/Provider.ts"
import { providerAt } from "../shop/providerClient.ts"
import * as shop from "../shop/shop.ts"

/** The plan's phases, with their bounds in milliseconds. */
export const phases = plan.phases.map((phase, index) => {
  const from = plan.phases.slice(0, index).reduce((sum, { seconds }) => sum + seconds * 1000, 0)
  return { ...phase, from, to: from + phase.seconds * 1000 }
})

const FakeNetwork = Layer.effect(
  HttpClient.HttpClient,
  Effect.gen(function*() {
    const changes = phases.map(({ from, providerMillis }) => ({ at: from, latency: providerMillis }))
    const { call } = yield* FakeDependency.make({ name: "provider", changes })
    return HttpClient.make((request) =>
      Effect.map(Effect.orDie(call), () => HttpClientResponse.fromWeb(request, Response.json({ days: 2, cents: 495 })))
    )
  })
)

/** Also counts the quotes that the shop asked for and those refused, as the real run does: product pages hide them. */
export const simulateIncident = Effect.fnUntraced(function*(isProtected: boolean) {
  const quotes = { calls: 0, rejected: 0 }
  const Counted = Layer.effect(
    Provider,
    Provider.useSync(({ quote }) => ({
      quote: (id) =>
        Effect.sync(() => quotes.calls++).pipe(
          Effect.andThen(quote(id)),
          Effect.tapError((error) => Effect.sync(() => Rejection.isRejection(error) && quotes.rejected++))
        )
    }))
  )
  const { rates } = plan
  const checkoutSlot = Operations.with({ partition: "checkout" })
  const result = yield* Simulation.run({
    duration: phases.at(-1)!.to,
    slice: "500 millis",
    layer: Layer.mergeAll(
      Counted.pipe(
        Layer.provide(providerAt("http://provider.invalid")),
        Layer.provide([FakeNetwork, isProtected ? Delivery.layer : NoDelivery])
      ),
      Database.layerDemo(plan.databaseMillis),
      Operations.layerWith({ bulkhead: { queue: plan.queue } })
    ),
    workloads: {
      product: { arrivals: Arrivals.steady(rates.product), run: Operations.protect(shop.product("p1")) },
      account: { arrivals: Arrivals.steady(rates.account), run: Operations.protect(shop.account("p1")) },
      checkout: { arrivals: Arrivals.steady(rates.checkout), run: checkoutSlot(shop.checkout("p1")) },
      estimate: { arrivals: Arrivals.steady(rates.estimate), run: Operations.protect(shop.estimate("p1")) }
    }
  })
  return { result, quotes }
})
