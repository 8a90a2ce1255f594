import { NodeHttpServer } from "@effect/platform-node"
import { Effect, Layer, Stream } from "effect"
import { Dependency } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy, StatusRoute } from "effect-bulkhead/http"
import { HttpClient, HttpRouter, HttpServerResponse } from "effect/http"

// #region client
class Prices extends Dependency.Service<Prices>()("prices", {
  timeout: "2 seconds",
  bulkhead: { limit: 8 },
  breaker: {},
  retry: { times: 2 }
}) {}

const price = Effect.gen(function*() {
  const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protect(Prices), HttpClient.filterStatusOk)
  // Fails with HttpClientError | TimeoutError | BulkheadError<"prices"> | CircuitBreakerError<"prices">
  const response = yield* client.get("/prices/1")
  return yield* response.json
})
// #endregion

// #region streaming
class Exports extends Dependency.Service<Exports>()("exports", { timeout: "10 minutes", bulkhead: { limit: 2 } }) {}

const lines = Effect.gen(function*() {
  const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protectStreaming(Exports))
  const response = yield* client.get("/export") // requires a Scope, whose end drops the response
  return yield* response.stream.pipe(Stream.decodeText(), Stream.splitLines, Stream.runCount)
}).pipe(Effect.scoped)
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

const Server = HttpRouter.serve(Layer.mergeAll(ApiRoutes, ServerPolicy.layerProblems, StatusRoute.layer()))
// #endregion

// #region shutdown
const App = Layer.effectDiscard(Effect.addFinalizer(() => Api.drain)).pipe(
  Layer.provide(Server),
  Layer.provide(Api.layer)
)
// #endregion

await Effect.all([price, lines]).pipe(
  Effect.flatMap(Effect.log),
  Effect.provide(Layer.mergeAll(App, Prices.layer, Exports.layer).pipe(Layer.provideMerge(NodeHttpServer.layerTest))),
  Effect.runPromise
)
