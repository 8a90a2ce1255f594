import Bottleneck from "bottleneck"
import { Effect, Layer } from "effect"
import { Work } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { RedisConnection } from "effect-bulkhead/redis"
import { Redis } from "ioredis"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import { onRedis } from "../harness/redis.ts"
import type { Case } from "../harness/suite.ts"

const task = () => Promise.resolve(1)

const compare = (limit: number, load: Load): Case => ({
  name: `Fleet limit ${limit} on Redis, ${load.callers} ${load.callers === 1 ? "caller" : "callers"}`,
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": onRedis(Effect.fnUntraced(function*(url) {
      const store = yield* Layer.build(
        Layer.provide(FleetStore.layerRedisWith({ recoverAfterStart: false }), RedisConnection.layer({ url }))
      )
      const queue = { size: load.callers, maxWait: "1 minute" } as const
      const fleet = yield* Effect.provide(FleetBulkhead.make({ name: "api", limit, queue }), store)
      return effectTrial(load, Effect.succeed(() => fleet(Work.promise(task))))
    })),
    "bottleneck, Redis mode": onRedis(Effect.fnUntraced(function*(url) {
      const connection = yield* Effect.acquireRelease(
        Effect.sync(() => new Bottleneck.IORedisConnection({ client: new Redis(url), Redis })),
        (connection) => Work.promise(() => connection.disconnect(false))
      )
      const limiter = new Bottleneck({ id: "api", maxConcurrent: limit, connection })
      // An expiration is how bottleneck gets back the slots of a process that died.
      return promiseTrial(load, () => () => limiter.schedule({ expiration: 10_000 }, task))
    }))
  }
})

export const cases: ReadonlyArray<Case> = [
  compare(8, { calls: 200, callers: 1 }),
  compare(8, { calls: 640, callers: 32 }),
  compare(80, { calls: 1280, callers: 320 })
]
