import { Deferred, Effect, Layer, Schema } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { RedisConnection } from "effect-bulkhead/redis"
import { Jobs } from "effect-bulkhead/workers"

// #region store
const Store = Jobs.layerRedis().pipe(Layer.provide(RedisConnection.layer({ url: process.env.REDIS_URL! })))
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
