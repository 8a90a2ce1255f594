/**
 * Effect's `Redis` service for a fleet, a rate limit or jobs: it starts while Redis is down and follows a failover, on
 * one server, Sentinel or a Cluster. It needs the `redis` package, and Redis 6.2 or later.
 *
 * @module
 */
import * as Config from "effect/Config"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import type * as Redacted from "effect/Redacted"
import type { ConnectionOptions } from "node:tls"
import { makeService } from "./internal/service.ts"
import { settingsOf } from "./internal/settings.ts"

/** Text that no error or log shows. */
export type Secret = string | Redacted.Redacted

/** The options of `layer`. */
export interface Options {
  /**
   * `redis://user:password@host:port/database`, or `rediss://` for TLS, of a server, a Sentinel or a node of a Cluster.
   * Give several so that a process can start while one is down. Only their hosts and ports may differ.
   */
  readonly url: Secret | ReadonlyArray<Secret>
  readonly sentinel?: {
    /** The primary's name. Default: the only one that the Sentinel watches. */
    readonly name?: string | undefined
    /** For the Sentinels themselves. Default: the credentials in `url`. */
    readonly username?: string | undefined
    readonly password?: Secret | undefined
  } | undefined
  /** For `rediss://`: a private authority or a client certificate, as for `tls.connect`. */
  readonly tls?: ConnectionOptions | undefined
  /**
   * How long a server may stay silent before its connection is closed and its commands fail. Default: 2 seconds.
   *
   * Run blocking commands on `reserve`, which has no time limit.
   */
  readonly timeout?: Duration.Input | undefined
}

/**
 * Starts after one try to connect, whether or not that works. While Redis is down, commands fail and none is kept for
 * later.
 *
 * It finds out what kind of address it was given:
 *
 * - A server or its replica: commands go to the primary. At `READONLY` it asks the replica for its primary (`ROLE`),
 *   and resolves the name again.
 * - A Sentinel: commands go to the primary that it names. It asks again after an error, and once a second while in use.
 * - A node of a Cluster: commands go to the primary of their first key. It follows `MOVED` and `ASK`, and reads the
 *   slots again after an error. `SCAN` and `KEYS` cover every primary. The keys of one command or script must share a
 *   hash tag. While one shard is down, the others keep working.
 *
 * A failed command gives a `RedisError` whose `cause` names the server and the reason, and shows no password. A command
 * is sent again only when a server answers that it did not run it. One that was written before a server fell silent can
 * still run when that server wakes. A subscription comes back by itself, without the messages that it missed.
 *
 * It tries a server that is down at most ten times a second, and logs nothing. It keeps one connection to each server
 * in use, with up to 100,000 commands in flight, one for each subscription, and up to ten for `reserve`.
 *
 * @example
 * FleetStore.layerRedis.pipe(Layer.provide(RedisConnection.layer({ url: "redis://localhost:6379" })))
 */
export const layer = (options: Options): Layer.Layer<Redis.Redis> =>
  Layer.effect(Redis.Redis, Effect.flatMap(settingsOf(options), makeService))

/**
 * `layer`, with options from `Config`.
 *
 * @example
 * RedisConnection.layerConfig({ url: Config.Redacted("REDIS_URL") })
 */
export const layerConfig = (options: Config.Wrap<Options>): Layer.Layer<Redis.Redis, Config.ConfigError> =>
  Layer.unwrap(Effect.map(Config.unwrap<Options>(options), layer))
