import { NodeFileSystem } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { ConfigFile, Control, Dependency } from "effect-bulkhead"

// #region usage
class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" } },
  breaker: {}
}) {}

const limitsFrom = (path: string) =>
  Delivery.layerConfig.pipe(
    Layer.provide(ConfigFile.layer(path, { watch: true })),
    Layer.provide(NodeFileSystem.layer)
  )
// #endregion

const change = Effect.gen(function*() {
  // #region live
  yield* Delivery.update({ bulkhead: { limit: 12 }, timeout: "1 second" })

  yield* Control.set("delivery", { breaker: { forcedOpen: true } }, { expiresIn: "1 hour" })
  yield* Control.resetBreaker("delivery")
  yield* Control.clear("delivery")
  // #endregion
})

const stats = Delivery.use(({ bulkhead }) => bulkhead.stats)
const { limit } = await Effect.runPromise(
  Effect.provide(Effect.andThen(change, stats), limitsFrom("examples/docs/shop/limits.yaml"))
)
console.log(limit)
