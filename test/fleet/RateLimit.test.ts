import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { assert, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { RateLimit, Status } from "effect-bulkhead"
import { RateLimiter } from "effect/persistence"
import { describeWithRedis, redisServer } from "../redis.ts"
import { observed, resultOf } from "../support.ts"
import { becomes } from "./support.ts"

/** A rate limit with a connection of its own, as another process would have. */
const connect = Effect.fnUntraced(function*(url: string, settings: RateLimit.Settings) {
  const layer = RateLimiter.layer.pipe(
    Layer.provide(RateLimiter.layerStoreRedis()),
    Layer.provide(NodeRedis.layer({ url }))
  )
  return yield* Effect.provide(
    RateLimit.make({ name: "geocoder", ...settings }),
    yield* Layer.build(Layer.fresh(layer))
  )
})

describeWithRedis("RateLimit on Effect's Redis store", () => {
  for (const algorithm of ["token-bucket", "fixed-window"] as const) {
    it.live(`shares its turns between processes (${algorithm})`, () =>
      Effect.gen(function*() {
        const one = connect((yield* redisServer).url, { limit: 4, window: "1 hour", algorithm })
        const [a, b] = [yield* one, yield* one]
        const results = yield* Effect.forEach([a, b, a, b, a], (limit) => resultOf(limit(Effect.void)))
        assert.deepStrictEqual(results, ["ok", "ok", "ok", "ok", "Exceeded"])
        assert.property(yield* Effect.flip(b(Effect.void)), "retryAfter")
      }))
  }

  it.live("gives waiters in two processes their turns, no faster than the rate", () =>
    Effect.gen(function*() {
      const queue = { size: 5, maxWait: "30 seconds" } as const
      const one = connect((yield* redisServer).url, { limit: 1, window: "50 millis", queue })
      const [a, b] = [yield* one, yield* one]
      const start = Date.now()
      yield* Effect.forEach([a, b, a, b, a, b], (limit) => limit(Effect.void), { concurrency: "unbounded" })
      assert.isAtLeast(Date.now() - start, 5 * 50 - 5)
    }))

  for (const [fault, cure] of [["freeze", "thaw"], ["stop", "restart"]] as const) {
    it.live(
      `refuses with StoreDown after a ${fault}, and recovers after the ${cure}`,
      () =>
        observed(() =>
          Effect.gen(function*() {
            const server = yield* redisServer
            const limit = yield* connect(server.url, { limit: 1000, window: "1 second" })
            const call = resultOf(limit(Effect.void))
            assert.strictEqual(yield* call, "ok")
            yield* server[fault]
            const results = yield* Effect.replicateEffect(call, 20, { concurrency: "unbounded" })
            assert.deepStrictEqual(new Set(results), new Set(["StoreDown"]))
            assert.strictEqual((yield* Status.snapshot).health, "degraded")
            assert.strictEqual(yield* resultOf(Effect.timeout(limit(Effect.void), 20)), "TimeoutError")
            yield* server[cure]
            yield* becomes(call, "ok")
            assert.strictEqual((yield* Status.snapshot).health, "healthy")
          })
        ),
      { concurrent: true }
    )
  }
})
