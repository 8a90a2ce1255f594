import { Config, Console, Effect, Layer, Option } from "effect"
import { Dependency, Work } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { RedisConnection } from "effect-bulkhead/redis"

const provider = { charge: (cents: number, _options: { signal: AbortSignal }) => Promise.resolve(`charged ${cents}`) }
const ledger = { write: (entry: string, token: number) => Console.log(`${entry}, with token ${token}`) }

// #region dependency
class Payments extends Dependency.Service<Payments>()("payments", {
  timeout: "5 seconds",
  fleet: FleetBulkhead.make({ name: "payments", limit: 20, queue: { size: 50, maxWait: "1 second" } })
}) {}

const Redis = RedisConnection.layerConfig({ url: Config.Redacted("REDIS_URL") })
const PaymentsLive = Payments.layer.pipe(Layer.provide(FleetStore.layerRedis), Layer.provide(Redis))

const charge = Work.tryPromise((signal) => provider.charge(499, { signal })).pipe(Payments.protect)
// #endregion

// #region sentinel
export const ThroughSentinel = RedisConnection.layer({
  url: ["redis://sentinel-1:26379", "redis://sentinel-2:26379"],
  sentinel: { name: "main" }
})
// #endregion

// #region token
const settle = Effect.gen(function*() {
  const oneAtATime = yield* FleetBulkhead.make({ name: "settlement", limit: 1 })
  yield* oneAtATime(Effect.gen(function*() {
    const token = Option.getOrThrow(yield* FleetBulkhead.fencingToken)
    // The ledger refuses a write whose token is lower than one it has seen.
    yield* ledger.write("settled", token)
  }))
})
// #endregion

await Effect.runPromise(
  charge.pipe(
    Effect.catchIf(Payments.refused, (error) => Effect.succeed(error.message)),
    Effect.tap(Console.log),
    Effect.provide(PaymentsLive)
  )
)
await Effect.runPromise(settle.pipe(Effect.scoped, Effect.provide(FleetStore.layerMemory)))
