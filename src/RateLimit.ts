/**
 * Keeps calls within a provider's quotas, such as requests and tokens a minute, in one process or across a fleet.
 *
 * @module
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redis from "effect/persistence/Redis"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Execution from "./Execution.ts"
import { Classifier, type classifierFields } from "./internal/compartment/Classifier.ts"
import { makeChecked } from "./internal/compartment/make.ts"
import { standAlone } from "./internal/config/live/standAlone.ts"
import { check } from "./internal/options/check.ts"
import { text } from "./internal/options/fields.ts"
import { makeRateLimit, rateLimitDefinition, type RateLimitStats } from "./internal/policies/rateLimit/make.ts"
import * as schemas from "./internal/policies/rateLimit/options.ts"
import * as errors from "./internal/policies/rateLimit/RateLimitError.ts"
import { redisStore } from "./internal/policies/rateLimit/redis/store.ts"
import { report as reportUsage } from "./internal/policies/rateLimit/report.ts"
import { memoryStore, Store } from "./internal/policies/rateLimit/store.ts"
import type { Policy } from "./Policy.ts"

/** The rate limit `Name` never started the call. When it is used up, `retryAfter` says when the next turn is. */
export interface RateLimitError<out Name extends string = string> extends errors.RateLimitError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const RateLimitError: typeof errors.RateLimitError = errors.RateLimitError

/** The error of any compartment, as `new` and the Schema give it. */
export type { RateLimitError as AnyRateLimitError } from "./internal/policies/rateLimit/RateLimitError.ts"

/** The callers that wait now, and totals since the rate limit was made. */
export interface Stats extends Schema.Schema.Type<typeof RateLimitStats> {}

/** The options of a rate limit, but for its name. */
export interface Settings extends Schema.Codec.Encoded<typeof schemas.settings> {}

/** The options of `make`. */
export interface Options<Name extends string = string, Quota extends string = string>
  extends Settings, Schema.Struct.Encoded<typeof classifierFields>
{
  /** Rate limits with one name and one store share their turns. */
  readonly name: Name
  /** Further limits by name, such as tokens. A call says what it takes from each with `cost`. */
  readonly quotas?: { readonly [K in Quota]: Pick<Settings, "limit" | "window"> } | undefined
}

/** An amount for any of the named quotas. A fraction is rounded up. */
export type Cost<Quota extends string = string> = [Quota] extends [never] ? never
  : { readonly [K in Quota]?: number | undefined }

/** What one call can decide. */
export interface CallOptions<Quota extends string = string> extends Pick<Execution.Options, "key" | "priority"> {
  /** What each attempt takes before it starts. Default: nothing but its turn. */
  readonly cost?: Cost<Quota> | undefined
}

/** A policy that starts work only on its turn. */
export interface RateLimit<Name extends string = string, Quota extends string = never>
  extends Policy<RateLimitError<Name>>
{
  readonly with: (options: CallOptions<Quota>) => Policy<RateLimitError<Name>>
  readonly stats: Effect.Effect<Stats>
}

/** Where rate limits of one name share their quotas. With none, each counts by itself. Provide one of the layers. */
export type { Store }

/** Rate limits of one name share their quotas in this process. */
export const layerMemory: Layer.Layer<Store> = Layer.sync(Store, () => ({ open: memoryStore() }))

/** The options of `layerRedisWith`. */
export interface RedisOptions {
  /** Goes before each key, to keep apart fleets that share a Redis database. Default: none. */
  readonly prefix?: string | undefined
}

const redisOptions = Schema.Struct({ prefix: Schema.optional(text) })

/** `layerRedis`, with options. */
export const layerRedisWith = (options: RedisOptions): Layer.Layer<Store, never, Redis.Redis> =>
  Layer.effect(
    Store,
    Effect.gen(function*() {
      const { prefix } = yield* check("a rate limit's store", redisOptions, options)
      return { open: redisStore(yield* Redis.Redis, prefix) }
    })
  )

/**
 * Rate limits of one name share their quotas and pauses in every process that uses the same Redis database.
 *
 * Time is by Redis's clock. Each rate limit has one request under way at a time, for up to 1,000 calls, and up to
 * 100,000 wait for the next. Calls are refused as `StoreDown` if Redis fails or takes more than a second, and a request
 * that reaches it after that does nothing.
 *
 * A key holds about 2 KB at most for each quota, and expires two windows after its last use. A Redis that loses it
 * forgets what was spent. Calls that release 0.1.0 counted in Effect's `RateLimiter`, under the same prefix or else
 * `ratelimiter:`, are charged too.
 *
 * @example
 * Llm.layer.pipe(Layer.provide(RateLimit.layerRedis), Layer.provide(RedisConnection.layer({ url })))
 */
export const layerRedis: Layer.Layer<Store, never, Redis.Redis> = layerRedisWith({})

/**
 * Says, from inside the work, what this attempt has really used so far. The difference from its `cost` is given back or
 * charged. Outside a rate limit it does nothing. A bad amount is logged once, and the report is ignored.
 *
 * @example
 * complete(prompt).pipe(Effect.tap(({ usage }) => RateLimit.report({ tokens: usage.total })))
 */
export const report: (usage: Cost) => Effect.Effect<void> = reportUsage

/**
 * Makes a rate limit.
 *
 * Each attempt takes a turn and its `cost` from every quota, or nothing at all. One that fails as `"unsent"` or
 * `"throttled"` gets its cost back. Waiters go by priority. Within one, the keys that wait in a process get equal
 * shares of the quota that is short, counted by `cost`. Each quota remembers about 128 numbers, whatever its limit.
 *
 * @example
 * const rateLimit = yield* RateLimit.make({ name: "geocoder", limit: 50, window: "1 second" })
 */
export const make: <const Name extends string, Quota extends string = never>(
  options: Options<Name, Quota>
) => Effect.Effect<RateLimit<Name, NoInfer<Quota>>, never, Scope.Scope> = (input) =>
  makeChecked(
    "rate limit",
    schemas.options,
    input,
    standAlone(rateLimitDefinition, (options, reporter) => makeRateLimit(options, reporter, new Classifier(options)))
  )
