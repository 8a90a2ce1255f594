import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { assert } from "@effect/vitest"
import { Effect } from "effect"
import { Status } from "effect-bulkhead"
import { RedisConnection } from "effect-bulkhead/redis"
import { describeWithRedis, liveTest, redisServer } from "../redis.ts"
import { resultOf } from "../support.ts"
import { becomes, connect, layerNewRedis, rateLimitAt } from "./support.ts"

describeWithRedis("RateLimit on Redis", () => {
  liveTest("gives waiters in two processes their turns, no faster than the rate", function*() {
    const { url } = yield* redisServer
    const queue = { size: 5, maxWait: "30 seconds" } as const
    const one = Effect.flatMap(
      connect(url),
      ({ redis }) => rateLimitAt(redis, { name: "geocoder", limit: 1, window: "50 millis", queue })
    )
    const [a, b] = [yield* one, yield* one]
    const start = Date.now()
    yield* Effect.forEach([a, b, a, b, a, b], (limit) => limit(Effect.void), { concurrency: "unbounded" })
    assert.isAtLeast(Date.now() - start, 5 * 50 - 5)
  })

  for (const [name, client] of Object.entries({ RedisConnection, NodeRedis })) {
    for (const [fault, cure] of [["freeze", "thaw"], ["stop", "restart"]] as const) {
      liveTest(`refuses with StoreDown after a ${fault}, and recovers after the ${cure} (${name})`, function*() {
        const server = yield* redisServer
        const { redis } = yield* connect(server.url, layerNewRedis, client.layer({ url: server.url }))
        const limit = yield* rateLimitAt(redis, { name: "geocoder", limit: 1000, window: "1 second" })
        const call = resultOf(limit(Effect.void))
        yield* becomes(call, "ok")
        yield* server[fault]
        const results = yield* Effect.replicateEffect(call, 20, { concurrency: "unbounded" })
        assert.deepStrictEqual(new Set(results), new Set(["StoreDown"]))
        assert.strictEqual((yield* Status.snapshot).health, "degraded")
        // A caller can leave while the store is silent.
        assert.oneOf(yield* resultOf(Effect.timeout(limit(Effect.void), 20)), ["TimeoutError", "StoreDown"])
        yield* server[cure]
        yield* becomes(call, "ok")
        assert.strictEqual((yield* Status.snapshot).health, "healthy")
      })
    }
  }
})
