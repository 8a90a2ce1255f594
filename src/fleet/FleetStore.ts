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
import * as Schema from "effect/Schema"
import { check } from "../internal/options/check.ts"
import { flag } from "../internal/options/fields.ts"
import { memoryStore } from "./internal/memoryStore.ts"
import type { Store } from "./internal/protocol.ts"
import { redisStore } from "./internal/redisStore.ts"

/** What `FleetBulkhead.make` and `FleetControl.layer` require. Its methods are private to this package: provide one of the layers. */
export class FleetStore extends Context.Service<FleetStore, Store>()("effect-bulkhead/FleetStore") {}

/** For development and tests: the fleet is the bulkheads that share this layer. It follows TestClock. */
export const layerMemory: Layer.Layer<FleetStore> = Layer.effect(FleetStore, Effect.map(Clock.Clock, memoryStore))

/** The options of `layerRedisWith`. */
export interface RedisOptions {
  /**
   * A Redis that has just started may have forgotten permits that are still held, so it grants none until it has been
   * up for one lease. Turn that off for a server that a test has started. Default: `true`.
   */
  readonly recoverAfterStart?: boolean | undefined
}

const redisOptions = Schema.Struct({ recoverAfterStart: Schema.optional(flag) })

/** `layerRedis`, with options. */
export const layerRedisWith = (options: RedisOptions): Layer.Layer<FleetStore, never, Redis.Redis> =>
  Layer.effect(
    FleetStore,
    Effect.gen(function*() {
      const { recoverAfterStart = true } = yield* check("a fleet store", redisOptions, options)
      return redisStore(yield* Redis.Redis, recoverAfterStart)
    })
  )

/**
 * The fleet is every process that uses the same Redis database.
 *
 * @example
 * FleetStore.layerRedis.pipe(Layer.provide(RedisConnection.layer({ url })))
 */
export const layerRedis: Layer.Layer<FleetStore, never, Redis.Redis> = layerRedisWith({})
