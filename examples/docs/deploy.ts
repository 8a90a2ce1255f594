import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { Dependency } from "effect-bulkhead"
import { Shutdown } from "effect-bulkhead/http"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { createServer } from "node:http"
import { quote } from "./shop/provider.ts"

class Delivery extends Dependency.Service<Delivery>()("delivery", { bulkhead: { limit: 8 } }) {}

const Routes = HttpRouter.add("GET", "/quote", Effect.map(Delivery.protect(quote), HttpServerResponse.jsonUnsafe))
const port = 0
const host = "127.0.0.1"

// #region effect
const server = createServer()

HttpRouter.serve(Routes).pipe(
  Layer.provide([Delivery.layer, NodeHttpServer.layer(() => server, { port, host })]),
  Shutdown.layer(server), // last, around everything else
  Layer.launch,
  NodeRuntime.runMain
)
// #endregion

const stopOnceReady = () =>
  process.listenerCount("SIGINT") > 1 ? process.emit("SIGINT", "SIGINT") : setTimeout(stopOnceReady, 10)
stopOnceReady()
