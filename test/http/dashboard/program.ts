import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Dependency } from "effect-bulkhead"
import { Dashboard, Shutdown } from "effect-bulkhead/http"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import { createServer } from "node:http"

class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 4 } }) {}

const server = createServer()

HttpRouter.serve(Dashboard.layer()).pipe(
  Layer.merge(Layer.effectDiscard(Effect.forkScoped(Effect.forever(Db.protect(Effect.sleep(100)))))),
  Layer.provide([Db.layer, NodeHttpServer.layer(() => server, { host: "127.0.0.1", port: 0 })]),
  Shutdown.layer(server),
  Layer.launch,
  NodeRuntime.runMain
)
