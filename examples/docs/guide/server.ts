import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { ServerPolicy, StatusRoute } from "effect-bulkhead/http"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { createServer } from "node:http"
import { Api, estimate, layer } from "./shop.ts"

const handler = Effect.map(estimate(async () => "tomorrow"), HttpServerResponse.text)
const Routes = HttpRouter.add("GET", "/estimate", handler).pipe(Layer.provide(ServerPolicy.layer(Api)))

HttpRouter.serve(Layer.merge(Routes, StatusRoute.layer())).pipe(
  Layer.provide([
    layer,
    NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: Number(process.env.PORT ?? 3000) })
  ]),
  Layer.launch,
  NodeRuntime.runMain
)
