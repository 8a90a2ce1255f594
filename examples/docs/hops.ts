import { NodeHttpServer } from "@effect/platform-node"
import { Duration, Effect, Layer } from "effect"
import { Dependency, Execution } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy } from "effect-bulkhead/http"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServer, HttpServerResponse } from "effect/http"
import { createServer } from "node:http"

// #region caller
class Stock extends Dependency.Service<Stock>()("stock", { timeout: "2 seconds", retry: {} }) {}

const count = (url: string) =>
  HttpClient.HttpClient.use((client) => client.pipe(ClientPolicy.protect(Stock, { propagate: true })).get(url)).pipe(
    Execution.with({ key: "acme", priority: "high" })
  )
// #endregion

// #region server
class Api extends Dependency.Service<Api>()("api", { timeout: "5 seconds", bulkhead: { limit: 100 } }) {}

// The key is "acme", the priority is "high", and at most 2 seconds remain.
const handler = Effect.map(
  Execution.current,
  ({ key, priority, remaining }) => HttpServerResponse.text(`${key} ${priority} ${Duration.format(remaining)}`)
)

const Routes = HttpRouter.add("GET", "/", handler).pipe(Layer.provide(ServerPolicy.layer(Api, { trustCaller: true })))
// #endregion

const Server = HttpRouter.serve(Routes).pipe(
  Layer.provideMerge([NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 }), Api.layer])
)

await HttpServer.addressFormattedWith(count).pipe(
  Effect.flatMap((response) => response.text),
  Effect.flatMap(Effect.log),
  Effect.provide([Server, Stock.layer, FetchHttpClient.layer]),
  Effect.runPromise
)
