import { Effect, Layer, Metric, References } from "effect"
import { Status } from "effect-bulkhead"
import { HttpClientRequest } from "effect/http"
import type { ServerResponse } from "node:http"
import { Database } from "../../examples/shop/Database.ts"
import { open } from "../../examples/shop/demo/load.ts"
import { type DemoProvider, startProvider } from "../../examples/shop/demo/provider.ts"
import type { Delivery, Operations } from "../../examples/shop/policies.ts"
import { providerAt } from "../../examples/shop/providerClient.ts"
import { StoreRoutes } from "../../examples/shop/routes.ts"
import { Client, serve } from "../../examples/shop/server.ts"
import { until } from "../http/support.ts"

/** The shop's store routes and its provider, on real loopback servers in this process. */
export const openShop = Effect.fnUntraced(
  function*(limits: Layer.Layer<Operations | Delivery>, queryMillis: number) {
    const provider = yield* startProvider(20)
    const shop = yield* open(
      serve(StoreRoutes, 0).pipe(
        Layer.provide([providerAt(provider.url), Database.layerDemo(queryMillis)]),
        Layer.provideMerge(limits),
        Layer.provide(Client)
      )
    )
    const get = (path: string, tenant?: string) =>
      shop.send(HttpClientRequest.get(shop.url + path, { headers: { "x-tenant": tenant } }))
    const post = (path: string) => shop.send(HttpClientRequest.post(shop.url + path))
    return { ...shop, get, post, provider }
  }
)

export type Shop = Effect.Success<ReturnType<typeof openShop>>

/** Runs with a status of its own, and without the warnings that an overloaded shop logs. */
export const isolated = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  effect.pipe(
    Effect.scoped,
    Effect.provideServiceEffect(Metric.MetricRegistry, Effect.sync(() => new Map())),
    Effect.provideService(References.MinimumLogLevel, "Error")
  )

/** Waits until no permit is held and nobody is queued, and dies if that never happens. */
export const allPermitsBack = until(
  Status.snapshot,
  ({ compartments }) => compartments.every(({ bulkhead }) => !bulkhead?.active && !bulkhead?.queued)
)

/** Makes the provider leave every request unanswered until `release`. */
export const holdQuotes = (provider: DemoProvider) => {
  const held: Array<ServerResponse> = []
  provider.onRequest = (response) => held.push(response) > 0
  const release = Effect.sync(() => {
    provider.onRequest = () => false
    for (const response of held) provider.answer(response)
  })
  return { held, release }
}
