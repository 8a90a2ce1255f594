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
 * When Redis may have forgotten permits that are still held, it grants none until their holders have registered again
 * or their leases have ended. Calls are refused as `Recovering`, unless their `maxWait` outlasts the recovery or there
 * is a `localLimit`. Nothing is granted:
 *
 * - after Redis has started, until it has been up for a lease. A new Redis looks just like one that restarted empty.
 * - after a failover, until each process has reported to the new server, usually within a quarter of a lease.
 * - for the fleet's longest lease, when a process finds its last report missing, when the key was flushed or evicted
 *   while other processes are connected, or when the leases of several processes ran out in an outage.
 *
 * The first two signs come from `INFO`. If an ACL forbids it, a name waits for a lease when it has no data from the
 * last 30 days, and a failover shows only in a missing report.
 *
 * @example
 * FleetStore.layerRedis.pipe(Layer.provide(RedisConnection.layer({ url })))
 */
export const layerRedis: Layer.Layer<FleetStore, never, Redis.Redis> = layerRedisWith({})
