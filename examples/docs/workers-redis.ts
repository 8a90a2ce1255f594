import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { Deferred, Effect, Layer, Schema } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { Jobs } from "effect-bulkhead/workers"
import { PersistedQueue } from "effect/persistence"

// #region store
const Store = Layer.merge(PersistedQueue.layer, PersistedQueue.layerCleanup({ failedTimeToLive: "30 days" })).pipe(
  // A dead process's job comes back within the sum of these two times.
  Layer.provide(PersistedQueue.layerStoreRedis({ lockRefreshInterval: "5 seconds", lockExpiration: "15 seconds" })),
  Layer.provide(NodeRedis.layer({ url: process.env.REDIS_URL! }))
)
// #endregion

const program = Effect.gen(function*() {
  const sent = yield* Deferred.make<string>()
  const receipts = yield* Jobs.make({
    name: "receipts",
    schema: Schema.String,
    bulkhead: yield* Bulkhead.make({ name: "receipts", limit: 2 }),
    run: (order) => Deferred.succeed(sent, order)
  })
  yield* receipts.offer("order 1")
  yield* Effect.log(`Sent the receipt for ${yield* Deferred.await(sent)}`)
})

await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(Store)))
