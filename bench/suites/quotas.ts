import Bottleneck from "bottleneck"
import { Effect, Layer } from "effect"
import { RateLimit, Work } from "effect-bulkhead"
import { RedisConnection } from "effect-bulkhead/redis"
import { RateLimiter } from "effect/persistence"
import { Redis } from "ioredis"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import { onRedis } from "../harness/redis.ts"
import type { Case } from "../harness/suite.ts"

interface Rate {
  readonly limit: number
  readonly window: number
}

const work = Effect.succeed(1)

const task = () => Promise.resolve(1)

const ours = (rate: Rate & Pick<RateLimit.Settings, "algorithm">) =>
  Effect.map(
    RateLimit.make({ name: "api", ...rate, queue: { size: 10_000, maxWait: "1 minute" } }),
    (limit) => () => limit(work)
  )

/** It has no sliding window, which is our default. A bucket makes up for a timer that fires late, and a window may not. */
const effects = (rate: Rate) =>
  Effect.map(
    RateLimiter.makeWithRateLimiter,
    (limited) => () => limited({ key: "api", ...rate, algorithm: "token-bucket", onExceeded: "delay" })(work)
  )

/** Bottleneck looks at its reservoir only every 250 ms, unless it is told otherwise. */
const reservoir = ({ limit, window }: Rate) => ({
  reservoir: limit,
  reservoirRefreshAmount: limit,
  reservoirRefreshInterval: window,
  heartbeatInterval: Math.min(window / 10, 250)
})

const effectMemory = Layer.provide(RateLimiter.layer, RateLimiter.layerStoreMemory)

const inMemory = (name: string, rate: Rate, load: Load, slowLoad = load): Case => ({
  name,
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": effectTrial(load, ours(rate)),
    "effect-bulkhead, token bucket": effectTrial(load, ours({ ...rate, algorithm: "token-bucket" })),
    "Effect's RateLimiter": effectTrial(load, effects(rate), effectMemory),
    "bottleneck": promiseTrial(slowLoad, () => {
      const limiter = new Bottleneck(reservoir(rate))
      return () => limiter.schedule(task)
    })
  }
})

const shared = (name: string, rate: Rate, load: Load): Case => ({
  name,
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": onRedis((url) =>
      Effect.map(
        Layer.build(Layer.provide(RateLimit.layerRedis, RedisConnection.layer({ url }))),
        (store) => effectTrial(load, Effect.provide(ours(rate), store))
      )
    ),
    "Effect's RateLimiter": onRedis((url) =>
      RateLimiter.layer.pipe(
        Layer.provide(RateLimiter.layerStoreRedis()),
        Layer.provide(RedisConnection.layer({ url })),
        Layer.build,
        Effect.map((store) => effectTrial(load, Effect.provide(effects(rate), store)))
      )
    ),
    "bottleneck, Redis mode": onRedis(Effect.fnUntraced(function*(url) {
      const connection = yield* Effect.acquireRelease(
        Effect.sync(() => new Bottleneck.IORedisConnection({ client: new Redis(url), Redis })),
        (connection) => Work.promise(() => connection.disconnect(false))
      )
      const limiter = new Bottleneck({ id: "api", ...reservoir(rate), connection })
      return promiseTrial(
        { ...load, calls: Math.max(load.callers, load.calls / 10) },
        () => () => limiter.schedule(task)
      )
    }))
  }
})

const plenty = { limit: 1e12, window: 3_600_000 }

/** At best a call takes 10 µs here. What it takes beyond that is overhead, or quota that goes unused. */
const scarce = { limit: 1000, window: 10 }

const refused: Case = {
  name: "Rate limit, refused",
  unit: "ns/call",
  contenders: {
    "effect-bulkhead": effectTrial(
      { calls: 50_000, callers: 1 },
      Effect.map(RateLimit.make({ name: "api", ...plenty, limit: 1 }), (limit) => () => Effect.exit(limit(work)))
    ),
    "Effect's RateLimiter": effectTrial(
      { calls: 10_000, callers: 1 },
      Effect.map(
        RateLimiter.makeWithRateLimiter,
        (limited) => () => Effect.exit(limited({ key: "api", ...plenty, limit: 1 })(work))
      ),
      effectMemory
    )
  }
}

export const cases: ReadonlyArray<Case> = [
  inMemory("Rate limit, admitted", plenty, { calls: 50_000, callers: 1 }, { calls: 100, callers: 1 }),
  refused,
  inMemory(
    "Rate limit of 100,000 a second, 2,000 queued",
    scarce,
    { calls: 20_000, callers: 2000 },
    { calls: 200, callers: 200 }
  ),
  shared("Rate limit on Redis, admitted, 1 caller", plenty, { calls: 500, callers: 1 }),
  shared("Rate limit on Redis, admitted, 100 callers", plenty, { calls: 3000, callers: 100 }),
  shared(
    "Rate limit of 10,000 a second on Redis, 300 queued",
    { limit: 250, window: 25 },
    { calls: 3000, callers: 300 }
  )
]
