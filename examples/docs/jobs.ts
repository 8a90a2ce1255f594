import { Config, Deferred, Effect, Layer, Schema } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { RedisConnection } from "effect-bulkhead/redis"
import { Jobs } from "effect-bulkhead/workers"

const sent = Deferred.makeUnsafe<string>()
const sendReceipt = (order: string) => Deferred.succeed(sent, order)

// #region jobs
const Store = Jobs.layerRedis().pipe(Layer.provide(RedisConnection.layerConfig({ url: Config.Redacted("REDIS_URL") })))

const start = Effect.gen(function*() {
  const receipts = yield* Jobs.make({
    name: "receipts",
    schema: Schema.Struct({ order: Schema.String }),
    bulkhead: yield* Bulkhead.make({ name: "receipts", limit: 4 }),
    run: ({ order }) => sendReceipt(order)
  })
  yield* receipts.offer({ order: "A-17" })
})
// #endregion

await start.pipe(Effect.andThen(Deferred.await(sent)), Effect.scoped, Effect.provide(Store), Effect.runPromise)
