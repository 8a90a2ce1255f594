import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { assert } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { FakeDependency } from "effect-bulkhead/testing"
import {
  command,
  describeWithRedis,
  liveTest,
  redisClusterOf,
  redisReplicated,
  redisSentinel,
  redisServer,
  topologies,
  untilAnswer
} from "../redis.ts"
import { resultOf, start, stateOf } from "../support.ts"
import { becomes, connect, join, layerNewRedis, queue, rateLimitAt, statBecomes, until } from "./support.ts"

/** One for each shard of a Cluster of three. */
const names = ["a", "b", "c"]

const lease = "1 hour"

const sharesLimits = Effect.fnUntraced(function*(connectAgain: ReturnType<typeof connect>) {
  const [one, other] = [yield* connectAgain, yield* connectAgain]
  for (const name of names) {
    const [a, b] = [yield* join(one.store, { name, lease }), yield* join(other.store, { name, lease, queue })]
    const api = yield* FakeDependency.make()
    yield* start(a(api.call))
    yield* becomes(api.running, 1)
    const waiter = yield* start(b(api.running))
    yield* statBecomes(b, (stats) => stats.queued, 1)
    yield* api.finish
    assert.strictEqual(yield* Fiber.join(waiter), 0)

    for (const algorithm of ["sliding-window", "token-bucket", "fixed-window"] as const) {
      const options = { name: `${name} ${algorithm}`, limit: 2, window: "1 hour", algorithm } as const
      const [x, y] = [yield* rateLimitAt(one.redis, options), yield* rateLimitAt(other.redis, options)]
      const results = yield* Effect.forEach([x, y, x], (limit) => resultOf(limit(Effect.void)))
      assert.deepStrictEqual(results, ["ok", "ok", "Exceeded"])
      assert.property(yield* Effect.flip(y(Effect.void)), "retryAfter")
    }
  }
})

describeWithRedis("two processes share a fleet limit and a rate limit", () => {
  for (const [topology, deploy] of topologies) {
    liveTest(`on ${topology}, given one address`, function*() {
      const { servers, url } = yield* deploy
      yield* sharesLimits(connect(url))
      for (const server of servers) yield* untilAnswer(server, /effect-bulkhead:v1:fleet/, "KEYS", "*")
    })
  }

  liveTest("on NodeRedis", function*() {
    const { url } = yield* redisServer
    yield* sharesLimits(connect(url, layerNewRedis, NodeRedis.layer({ url })))
  })

  const replicated = [
    ["FAILOVER", redisReplicated],
    ["a Sentinel's failover", redisSentinel],
    ["a Cluster's failover", redisClusterOf(1, { replicas: true })]
  ] as const
  for (const [event, deploy] of replicated) {
    liveTest(`after ${event}, with the old primary still connected`, function*() {
      const { failover, servers: [, replica], url } = yield* deploy
      const [one, other] = [yield* connect(url), yield* connect(url)]
      const [a, b] = [yield* join(one.store, { limit: 2, lease }), yield* join(other.store, { limit: 2, lease })]
      const rateLimit = yield* rateLimitAt(one.redis, { name: "rate", limit: 2, window: "1 hour" })
      const call = yield* start(a(rateLimit(Effect.never)))
      yield* untilAnswer(replica, /v2:rate/, "KEYS", "*")
      yield* failover

      const primaryId = /run_id:\w+/.exec(yield* command<string>(replica, "INFO", "server"))![0]
      for (const { redis } of [one, other]) {
        const server = Effect.andThen(redis.send("SET", "probe", ""), redis.send<string>("INFO", "server"))
        yield* until(Effect.match(server, { onSuccess: (info) => info.includes(primaryId), onFailure: () => false }))
      }
      // Admission resumes as soon as both have reported to the new primary, which is long before a lease has passed.
      yield* becomes(Effect.andThen(resultOf(a(Effect.void)), resultOf(b.scoped)), "ok")
      yield* becomes(resultOf(a(Effect.void)), "Full")
      assert.strictEqual(stateOf(call), "pending")
      const results = yield* Effect.replicateEffect(resultOf(rateLimit(Effect.void)), 2)
      assert.deepStrictEqual(results, ["ok", "Exceeded"])
    })
  }
})
