import { Effect, Layer } from "effect"
import { Dependency } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { Arrivals, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { HttpClient, HttpClientResponse } from "effect/http"

class Prices extends Dependency.Service<Prices>()("prices", { bulkhead: { limit: 8 }, retry: { times: 2 } }) {}

const price = HttpClient.HttpClient.use((client) =>
  client.pipe(ClientPolicy.protect(Prices), HttpClient.filterStatusOk).get("http://prices.invalid/1")
)

// #region client
const FakeNetwork = Layer.effect(
  HttpClient.HttpClient,
  Effect.gen(function*() {
    const server = yield* FakeDependency.make({ name: "prices", latency: "50 millis", failureRate: 0.05 })
    return HttpClient.make((request) =>
      Effect.match(server.call, {
        onSuccess: () => HttpClientResponse.fromWeb(request, Response.json({ cents: 1999 })),
        onFailure: () => HttpClientResponse.fromWeb(request, new Response(null, { status: 503 }))
      })
    )
  })
)

const simulation = Simulation.run({
  duration: "10 seconds",
  layer: Layer.mergeAll(Prices.layer, FakeNetwork),
  workloads: { prices: { arrivals: Arrivals.poisson(50), run: price } }
})
// #endregion

console.log(await Effect.runPromise(simulation))
