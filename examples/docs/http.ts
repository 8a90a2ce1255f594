import { NodeHttpServer } from "@effect/platform-node"
import { Effect, Layer, Schema, Stream } from "effect"
import { Dependency } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy, StatusRoute } from "effect-bulkhead/http"
import { FetchHttpClient, HttpClient, HttpClientRequest, HttpRouter, HttpServer, HttpServerResponse } from "effect/http"
import { HttpApi, HttpApiClient, HttpApiEndpoint, HttpApiGroup } from "effect/http-api"
import { createServer } from "node:http"

// #region client
class Prices extends Dependency.Service<Prices>()("prices", {
  timeout: "2 seconds",
  bulkhead: { limit: 8 },
  breaker: {},
  retry: { times: 2 }
}) {}

const price = (baseUrl: string) =>
  Effect.gen(function*() {
    const client = (yield* HttpClient.HttpClient).pipe(
      HttpClient.mapRequest(HttpClientRequest.prependUrl(baseUrl)),
      ClientPolicy.protect(Prices),
      HttpClient.filterStatusOk
    )
    // Fails with HttpClientError | TimeoutError | BulkheadError<"prices"> | CircuitBreakerError<"prices">
    const response = yield* client.get("/prices/1")
    return yield* response.json
  })
// #endregion

const Clients = Layer.mergeAll(Prices.layer, FetchHttpClient.layer)

// #region streaming
class Exports extends Dependency.Service<Exports>()("exports", { timeout: "10 minutes", bulkhead: { limit: 2 } }) {}

const lines = (baseUrl: string) =>
  Effect.gen(function*() {
    const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protectStreaming(Exports))
    const response = yield* client.get(`${baseUrl}/export`)
    return yield* response.stream.pipe(Stream.decodeText(), Stream.splitLines, Stream.runCount)
  }).pipe(Effect.scoped)
// #endregion

const PricesApi = HttpApi.make("prices").add(
  HttpApiGroup.make("prices").add(
    HttpApiEndpoint.get("first", "/prices/1", { success: Schema.Struct({ cents: Schema.Int }) })
  )
)

// #region transform
const typedPrice = (baseUrl: string) =>
  Effect.gen(function*() {
    const transformClient = ClientPolicy.transform(yield* Prices)
    const client = yield* HttpApiClient.make(PricesApi, { baseUrl, transformClient })
    return yield* client.prices.first().pipe(
      Effect.mapError(ClientPolicy.unwrap),
      Effect.catchIf(Prices.refused, () => Effect.succeed("later"))
    )
  })
// #endregion

// #region server
class Api extends Dependency.Service<Api>()("api", {
  timeout: "5 seconds",
  bulkhead: { limit: 100, queue: { size: 200, maxWait: "1 second" }, perKey: { limit: 20 } }
}) {}

const ApiRoutes = Layer.mergeAll(
  HttpRouter.add("GET", "/prices/:id", HttpServerResponse.jsonUnsafe({ cents: 1999 })),
  HttpRouter.add("GET", "/export", HttpServerResponse.stream(Stream.encodeText(Stream.make("a\n", "b\n"))))
).pipe(Layer.provide(ServerPolicy.layer((request) => Api.with({ key: request.headers["x-tenant"] }))))
// #endregion

const Server = HttpRouter.serve(Layer.mergeAll(ApiRoutes, ServerPolicy.layerProblems, StatusRoute.layer())).pipe(
  Layer.provideMerge(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 }))
)

await HttpServer.addressFormattedWith((url) => Effect.all([price(url), lines(url), typedPrice(url)])).pipe(
  Effect.flatMap(Effect.log),
  Effect.provide([Layer.provide(Server, Api.layer), Clients, Exports.layer]),
  Effect.runPromise
)
