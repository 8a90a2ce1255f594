import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { Layer } from "effect"
import { Jobs } from "effect-bulkhead/workers"
import { PersistedQueue, Persistence } from "effect/persistence"

/** The jobs and their records end with the process. */
export const inMemory = Layer.merge(Jobs.layerMemory, Persistence.layerBackingMemory)

/** They outlive it. A job that a killed shop was running comes back within 4 seconds. */
export const inRedis = (url: string) =>
  Layer.mergeAll(PersistedQueue.layer, PersistedQueue.layerCleanup({ failedTimeToLive: "1 day" })).pipe(
    Layer.provide(PersistedQueue.layerStoreRedis({ lockRefreshInterval: "1 second", lockExpiration: "3 seconds" })),
    Layer.merge(Persistence.layerBackingRedis),
    Layer.provide(NodeRedis.layer({ url }))
  )
