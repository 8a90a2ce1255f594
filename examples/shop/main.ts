// The shop, left running: npm run shop
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Config, Effect, Layer, Option } from "effect"
import { ConfigFile, Dependency } from "effect-bulkhead"
import { fileURLToPath } from "node:url"
import { Database } from "./Database.ts"
import { startProvider } from "./demo/provider.ts"
import { Delivery, Operations, Rendering } from "./policies.ts"
import { providerAt } from "./providerClient.ts"
import { Reports } from "./reports/Reports.ts"
import { inMemory, inRedis } from "./reports/stores.ts"
import { ReportRoutes, StoreRoutes } from "./routes.ts"
import { Client, serve } from "./server.ts"

const settings = Config.all({
  port: Config.withDefault(Config.Int("PORT"), 0),
  limitsFile: Config.withDefault(Config.String("LIMITS_FILE"), fileURLToPath(new URL("limits.yaml", import.meta.url))),
  providerUrl: Config.option(Config.String("PROVIDER_URL")),
  redisUrl: Config.option(Config.String("REDIS_URL"))
})

const demoProvider = Effect.gen(function*() {
  const { url } = yield* startProvider(20)
  yield* Effect.log(`To slow the delivery provider down: curl -X PUT ${url}/latency/5000`)
  return url
})

const main = Effect.gen(function*() {
  const { limitsFile, port, providerUrl, redisUrl } = yield* settings
  const provider = Option.isSome(providerUrl) ? providerUrl.value : yield* demoProvider

  const Limits = Dependency.layerConfig(Operations, Delivery, Rendering).pipe(
    Layer.provide(ConfigFile.layer(limitsFile)),
    Layer.provide(NodeFileSystem.layer)
  )
  return yield* serve(Layer.merge(StoreRoutes, ReportRoutes), port).pipe(
    Layer.provide([Reports.layer, providerAt(provider), Database.layerDemo("5 millis")]),
    Layer.provide(Limits),
    Layer.provide([Client, Option.isSome(redisUrl) ? inRedis(redisUrl.value) : inMemory]),
    Layer.launch
  )
})

NodeRuntime.runMain(Effect.scoped(main))
