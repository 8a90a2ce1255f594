import * as NodeRedis from "@effect/platform-node/NodeRedis"
import Bottleneck from "bottleneck"
import { Effect, Exit, Layer, Scope } from "effect"
import { Work } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { Redis } from "ioredis"
import { type RedisServer, redisServer } from "../../examples/fleet/redisServer.ts"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import type { Case, Trial } from "../harness/suite.ts"

const task = () => Promise.resolve(1)

/** Each contender has a server to itself. */
const onRedis = (make: (server: RedisServer) => () => Promise<Trial>) => async (): Promise<Trial> => {
  const scope = Scope.makeUnsafe()
  const trial = await make(await Effect.runPromise(Scope.provide(redisServer, scope)))()
  return { ...trial, close: () => Effect.runPromise(Scope.close(scope, Exit.void)) }
}

const compare = (limit: number, load: Load): Case => ({
  name: `Fleet limit ${limit} on Redis, ${load.callers} ${load.callers === 1 ? "caller" : "callers"}`,
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": onRedis(({ url }) =>
      effectTrial(
        load,
        Effect.map(
          FleetBulkhead.make({ name: "api", limit, queue: { size: load.callers, maxWait: "1 minute" } }),
          (fleet) => () => fleet(Work.promise(task))
        ),
        FleetStore.layerRedis.pipe(Layer.provide(NodeRedis.layer({ url })), Layer.orDie)
      )
    ),
    "bottleneck, Redis mode": onRedis(({ url }) =>
      promiseTrial(load, () => {
        const connection = new Bottleneck.IORedisConnection({ client: new Redis(url), Redis })
        const limiter = new Bottleneck({ id: "api", maxConcurrent: limit, connection })
        // An expiration is how bottleneck gets back the slots of a process that died.
        return () => limiter.schedule({ expiration: 10_000 }, task)
      })
    )
  }
})

export const cases: ReadonlyArray<Case> = [
  compare(8, { calls: 200, callers: 1 }),
  compare(8, { calls: 640, callers: 32 }),
  compare(80, { calls: 1280, callers: 320 })
]
