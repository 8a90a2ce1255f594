import { Layer } from "effect"
import { RedisConnection } from "effect-bulkhead/redis"
import { Jobs } from "effect-bulkhead/workers"
import { Persistence } from "effect/persistence"

/** The jobs and their records end with the process. */
export const inMemory = Layer.merge(Jobs.layerMemory, Persistence.layerBackingMemory)

/** They outlive it. A job that a killed shop was running comes back within 4 seconds. */
export const inRedis = (url: string) =>
  Layer.merge(
    Jobs.layerRedis({ lockExpiration: "3 seconds", failedTimeToLive: "1 day" }),
    Persistence.layerBackingRedis
  ).pipe(Layer.provide(RedisConnection.layer({ url })))
