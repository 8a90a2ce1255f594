// The shop, left running: npm run shop
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Config, Effect, Layer, Option } from "effect"
import { ConfigFile, Dependency } from "effect-bulkhead"
import { Dashboard, Shutdown } from "effect-bulkhead/http"
import { createServer } from "node:http"
import { fileURLToPath } from "node:url"
import { Database } from "./Database.ts"
import { startDemo } from "./demo/controls.ts"
import { Delivery, Operations, Rendering } from "./policies.ts"
import { providerAt } from "./providerClient.ts"
import { Reports } from "./reports/Reports.ts"
import { inMemory, inRedis } from "./reports/stores.ts"
import { ReportRoutes, StoreRoutes } from "./routes.ts"
import { Client, serve } from "./server.ts"

// Without PORT the shop takes a free port. Without PROVIDER_URL it starts a stand-in provider, and has the /demo routes.
// The dashboard asks for DASHBOARD_PASSWORD, with the name "oncall". Without it, only the demo has controls. REDIS_URL
// keeps reports in Redis. Their unfinished count is kept in the process, so run one shop for each Redis. REPORT_TIMEOUT
// limits one attempt at a report, and DELIVERY_BULKHEAD_LIMIT and the like override the limits file.
const settings = Config.all({
  port: Config.withDefault(Config.Int("PORT"), 0),
  limitsFile: Config.withDefault(Config.String("LIMITS_FILE"), fileURLToPath(new URL("limits.yaml", import.meta.url))),
  password: Config.option(Config.Redacted("DASHBOARD_PASSWORD")),
  providerUrl: Config.option(Config.String("PROVIDER_URL")),
  redisUrl: Config.option(Config.String("REDIS_URL")),
  delay: Config.option(Config.Duration("SHUTDOWN_DELAY")),
  drain: Config.option(Config.Duration("SHUTDOWN_DRAIN"))
})

const main = Effect.gen(function*() {
  const { delay, drain, limitsFile, password, port, providerUrl, redisUrl } = yield* settings
  const provider = Option.isSome(providerUrl)
    ? { url: providerUrl.value, Routes: Layer.empty, authorize: undefined }
    : yield* startDemo
  const authorize = Option.isSome(password)
    ? Dashboard.basicAuth({ username: "oncall", password: password.value })
    : provider.authorize
  const Routes = Layer.mergeAll(StoreRoutes, ReportRoutes, provider.Routes, Dashboard.layer({ authorize }))

  const Limits = Dependency.layerConfig(Operations, Delivery, Rendering).pipe(
    Layer.provide(ConfigFile.layer(limitsFile, { watch: true })),
    Layer.provide(NodeFileSystem.layer)
  )
  const server = createServer()
  return yield* serve(Routes, port, server).pipe(
    Layer.provide([Reports.layer, providerAt(provider.url), Database.layerDemo("5 millis")]),
    Layer.provide(Limits),
    Layer.provide([Client, Option.isSome(redisUrl) ? inRedis(redisUrl.value) : inMemory]),
    Shutdown.layer(server, { delay: Option.getOrUndefined(delay), drain: Option.getOrUndefined(drain) }),
    Layer.launch
  )
})

NodeRuntime.runMain(Effect.scoped(main))
