import { NodeHttpClient, NodeHttpServer } from "@effect/platform-node"
import { Effect, Layer, Schema } from "effect"
import { Dependency } from "effect-bulkhead"
import { RpcPolicy } from "effect-bulkhead/rpc"
import { HttpRouter, HttpServer } from "effect/http"
import { Rpc, RpcClient, RpcGroup, RpcSerialization, RpcServer } from "effect/rpc"
import { createServer } from "node:http"

// #region group
const StockRpcs = RpcGroup.make(
  Rpc.make("Count", { payload: { sku: Schema.String }, success: Schema.Int }),
  Rpc.make("Reserve", { payload: { sku: Schema.String } })
).middleware(RpcPolicy.Middleware)
// #endregion

const Handlers = StockRpcs.toLayer({ Count: () => Effect.succeed(7), Reserve: () => Effect.void })

// #region server
class Api extends Dependency.Service<Api>()("api", { shed: {}, timeout: "1 second", bulkhead: { limit: 100 } }) {}

const Routes = RpcServer.layerHttp({ group: StockRpcs, path: "/rpc", protocol: "http" }).pipe(
  Layer.provide(RpcPolicy.layer(StockRpcs, Api)),
  Layer.provide([Handlers, Api.layer])
)
// #endregion

// #region client
class Stock extends Dependency.Service<Stock>()("stock", { timeout: "2 seconds", breaker: {}, retry: {} }) {}

const reserve = Effect.gen(function*() {
  const stock = yield* Stock
  const client = yield* RpcPolicy.makeClient(StockRpcs, ({ tag }) => stock.with({ idempotent: tag === "Count" }))
  return yield* client.Reserve({ sku: "tea" }).pipe(
    Effect.as("reserved"),
    Effect.catchTags({
      RpcRefusedError: () => Effect.succeed("not reserved"),
      RpcUnfinishedError: () => Effect.succeed("unknown")
    })
  )
})
// #endregion

const Protocol = Layer.unwrap(
  HttpServer.addressFormattedWith((url) => Effect.succeed(RpcClient.layerProtocolHttp({ url: `${url}/rpc` })))
).pipe(
  Layer.provide(HttpRouter.serve(Routes)),
  Layer.provide([
    NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 }),
    NodeHttpClient.layerNodeHttp,
    RpcSerialization.layerNdjson
  ])
)

await reserve.pipe(
  Effect.flatMap(Effect.log),
  Effect.scoped,
  Effect.provide([Protocol, Stock.layer]),
  Effect.runPromise
)
