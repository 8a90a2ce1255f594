import { NodeHttpServer } from "@effect/platform-node"
import { Effect, Layer, Schema } from "effect"
import { Dependency } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { HttpClient, HttpRouter } from "effect/http"
import { HttpApi, HttpApiBuilder, HttpApiEndpoint, HttpApiGroup, HttpApiMiddleware } from "effect/http-api"
import { deepStrictEqual } from "node:assert"

class Everything extends Dependency.Service<Everything>()("api", { bulkhead: { limit: 100 } }) {}
class Reports extends Dependency.Service<Reports>()("reports", { bulkhead: { limit: 10 }, breaker: {} }) {}

const daily = HttpApiEndpoint.get("daily", "/daily", { success: Schema.Int })

// #region limits
class ReportsLimit extends HttpApiMiddleware.Service<ReportsLimit>()("ReportsLimit") {}

const Api = HttpApi.make("api").add(HttpApiGroup.make("reports").add(daily).middleware(ReportsLimit))
const Handlers = HttpApiBuilder.group(Api, "reports", (handlers) => handlers.handle("daily", () => Effect.succeed(1)))

const Routes = HttpApiBuilder.layer(Api).pipe(
  Layer.provide(Handlers),
  Layer.provide([
    ServerPolicy.layer(Everything), // the whole API
    Layer.effect(ReportsLimit, Reports.useSync(ServerPolicy.protect)) // one group
  ])
)
// #endregion

const Server = HttpRouter.serve(Routes).pipe(Layer.provideMerge([Everything.layer, Reports.layer]))

await Effect.gen(function*() {
  yield* HttpClient.get("/daily")
  const stats = yield* Effect.forEach([yield* Everything, yield* Reports], (one) => one.bulkhead.stats)
  deepStrictEqual(stats.map(({ admitted }) => admitted), [1, 1])
}).pipe(Effect.provide(Layer.provideMerge(Server, NodeHttpServer.layerTest)), Effect.runPromise)
