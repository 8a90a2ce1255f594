// An Effect server for the tests of signals. Its argument is JSON: Shutdown's options, and how the program is run.
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Dependency from "effect-bulkhead/Dependency"
import * as ServerPolicy from "effect-bulkhead/http/ServerPolicy"
import * as Shutdown from "effect-bulkhead/http/Shutdown"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as OtlpMetrics from "effect/observability/OtlpMetrics"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import { once } from "node:events"
import { createServer } from "node:http"

const { bare, collector, failToClose, ...options } = JSON.parse(process.argv[2])

class Api
  extends Dependency.Service<Api>()("api", { bulkhead: { limit: 20, queue: { size: 10, maxWait: "1 hour" } } })
{}

const released = once(process.stdin, "data")
const hold = Effect.as(Effect.promise(() => released), HttpServerResponse.text("done"))

const Routes = Layer.mergeAll(
  HttpRouter.add("GET", "/hold", ServerPolicy.protect(Api)(hold)),
  HttpRouter.add("GET", "/hang", Effect.uninterruptible(Effect.andThen(Effect.log("Hanging"), Effect.never))),
  HttpRouter.add("GET", "/stats", Effect.map(Api.use((api) => api.bulkhead.stats), HttpServerResponse.jsonUnsafe))
)

const Exporter = collector === undefined ? Layer.empty : OtlpMetrics.layer({
  url: collector,
  resource: { serviceName: "test" },
  exportInterval: "1 hour",
  shutdownTimeout: "1 minute"
}).pipe(Layer.provide([FetchHttpClient.layer, OtlpSerialization.layerJson]))

const Last = Layer.effectDiscard(Effect.addFinalizer(() => failToClose ? Effect.die("no disk") : Effect.log("Closed")))

const server = createServer()
const main = HttpRouter.serve(Routes, { disableLogger: true }).pipe(
  Layer.provide([Api.layer, Exporter, NodeHttpServer.layer(() => server, { host: "127.0.0.1", port: 0 }), Last]),
  Shutdown.layer(server, options),
  Layer.launch
)

if (bare) await Effect.runPromise(main)
else NodeRuntime.runMain(main)
