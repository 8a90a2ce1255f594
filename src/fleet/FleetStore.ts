/**
 * Where the processes of a fleet keep their common count of permits.
 *
 * @module
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import { memoryStore } from "./internal/memoryStore.ts"
import type { Store } from "./internal/protocol.ts"
import { redisStore } from "./internal/redisStore.ts"

/** What `FleetBulkhead.make` requires. Its members are private to this package: provide one of the layers. */
export class FleetStore extends Context.Service<FleetStore, Store>()("effect-bulkhead/FleetStore") {}

/** For development and tests: the fleet is the bulkheads that share this layer. It follows TestClock. */
export const layerMemory: Layer.Layer<FleetStore> = Layer.effect(FleetStore, Effect.map(Clock.Clock, memoryStore))

/**
 * The fleet is every process that uses the same Redis database.
 *
 * @example
 * FleetStore.layerRedis.pipe(Layer.provide(NodeRedis.layer({ url })))
 */
export const layerRedis: Layer.Layer<FleetStore, never, Redis.Redis> = Layer.effect(
  FleetStore,
  Effect.map(Redis.Redis, redisStore)
)
