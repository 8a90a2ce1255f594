import { NodeHttpServer } from "@effect/platform-node"
import { Effect, Layer, Schema } from "effect"
import { Dependency } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { HttpClient, HttpRouter } from "effect/http"
import { HttpApi, HttpApiBuilder, HttpApiEndpoint, HttpApiGroup, HttpApiMiddleware } from "effect/http-api"
import { deepStrictEqual } from "node:assert"

// #region limits
class Everything extends Dependency.Service<Everything>()("api", { bulkhead: { limit: 100 } }) {}
class Reports extends Dependency.Service<Reports>()("reports", { bulkhead: { limit: 10 }, breaker: {} }) {}
class Yearly extends Dependency.Service<Yearly>()("yearly", { bulkhead: { limit: 2 } }) {}

class ReportsLimit extends HttpApiMiddleware.Service<ReportsLimit>()("ReportsLimit") {}
class YearlyLimit extends HttpApiMiddleware.Service<YearlyLimit>()("YearlyLimit") {}

const Api = HttpApi.make("api").add(
  HttpApiGroup.make("reports")
    .add(HttpApiEndpoint.get("daily", "/daily", { success: Schema.Int }))
    .add(HttpApiEndpoint.get("yearly", "/yearly", { success: Schema.Int }).middleware(YearlyLimit)) // one endpoint
    .middleware(ReportsLimit) // the endpoints added above
)

const Handlers = HttpApiBuilder.group(
  Api,
  "reports",
  (handlers) => handlers.handleAll({ daily: () => Effect.succeed(1), yearly: () => Effect.succeed(365) })
)

const Routes = HttpApiBuilder.layer(Api).pipe(
  Layer.provide(Handlers),
  Layer.provide([
    ServerPolicy.layer(Everything), // the whole API
    Layer.effect(ReportsLimit, Reports.useSync(ServerPolicy.protect)),
    Layer.effect(YearlyLimit, Yearly.useSync(ServerPolicy.protect))
  ])
)

const Server = HttpRouter.serve(Routes).pipe(Layer.provideMerge([Everything.layer, Reports.layer, Yearly.layer]))
// #endregion

await Effect.gen(function*() {
  yield* HttpClient.get("/daily")
  yield* HttpClient.get("/yearly")
  const stats = yield* Effect.forEach([yield* Everything, yield* Reports, yield* Yearly], (one) => one.bulkhead.stats)
  deepStrictEqual(stats.map(({ admitted }) => admitted), [2, 2, 1])
}).pipe(Effect.provide(Layer.provideMerge(Server, NodeHttpServer.layerTest)), Effect.runPromise)
