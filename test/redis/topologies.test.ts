import { assert } from "@effect/vitest"
import { Effect, Queue } from "effect"
import fc from "fast-check"
import { freePort } from "../../examples/fleet/redisServer.ts"
import { slotOf } from "../../src/redis/internal/slots.ts"
import {
  command,
  describeWithRedis,
  liveTest,
  redisCluster,
  redisReplicated,
  redisSentinel,
  redisServer,
  redisServerWith,
  untilAnswer
} from "../redis.ts"
import { eventually, failureOf, increment, open } from "./support.ts"

/** One for each shard of the Cluster, in order. */
const keys = ["b", "c", "a"]

describeWithRedis("RedisConnection finds the primary", () => {
  liveTest("from a replica's address, and stays with it when that replica stops", function*() {
    const { servers: [primary, replica] } = yield* redisReplicated
    const redis = yield* open({ url: replica.url })
    assert.strictEqual(yield* increment(redis, "n"), 1)
    yield* replica.stop
    yield* command(primary, "CLIENT", "KILL", "TYPE", "normal")
    yield* eventually(redis.send("PING"))
    assert.strictEqual(yield* increment(redis, "n"), 2)
  })

  liveTest("after FAILOVER, with no failed or repeated command", function*() {
    const { failover, url } = yield* redisReplicated
    const redis = yield* open({ url })
    assert.strictEqual(yield* increment(redis, "n"), 1)
    yield* failover
    const counts = yield* Effect.replicateEffect(increment(redis, "n"), 20, { concurrency: "unbounded" })
    assert.sameMembers(counts, Array.from({ length: 20 }, (_, index) => index + 2))
  })

  liveTest("from a list in which the first address is down", function*() {
    const { url } = yield* redisServer
    const stopped = yield* redisServer
    yield* stopped.stop
    assert.strictEqual(yield* increment(yield* open({ url: [stopped.url, url] }), "n"), 1)
  })

  liveTest("through a Sentinel when the old one freezes, and outlives the Sentinel", function*() {
    const { sentinel, servers: [primary, replica], url } = yield* redisSentinel
    const redis = yield* open({ url: `${url}/2` })
    const messages = yield* redis.subscribe("news")
    yield* redis.send("PING")
    yield* primary.freeze
    yield* eventually(redis.send("SET", "key", "value"))
    assert.strictEqual(yield* command({ url: `${replica.url}/2` }, "GET", "key"), "value")
    yield* untilAnswer(replica, /^1$/, "PUBLISH", "news", "moved")
    assert.strictEqual((yield* Queue.take(messages)).message, "moved")
    yield* sentinel.stop
    yield* command(replica, "CLIENT", "KILL", "TYPE", "normal")
    assert.strictEqual(yield* eventually(redis.send("GET", "key")), "value")
  })

  liveTest("through a Sentinel that has its own password and watches two", function*() {
    const server = redisServerWith({ config: () => ["requirepass data"] })
    const [one, two] = [yield* server, yield* server]
    const sentinel = yield* redisServerWith({
      sentinel: true,
      config: () => [
        "requirepass watch",
        `sentinel monitor one 127.0.0.1 ${one.port} 1`,
        `sentinel monitor two 127.0.0.1 ${two.port} 1`
      ]
    })
    const port = (name?: string) =>
      Effect.flatMap(
        open({ url: sentinel.url.replace("//", "//:data@"), sentinel: { name, password: "watch" } }),
        (redis) => redis.send("CONFIG", "GET", "port")
      )
    assert.include(yield* failureOf(port()), `watches ["one","two"]: choose one with sentinel.name`)
    assert.include(yield* failureOf(port("three")), `watches no primary named "three"`)
    assert.deepEqual(yield* port("two"), { port: `${two.port}` })
  })

  liveTest("of each key in a Cluster, while a slot moves and while a shard is down", function*() {
    const { servers, url } = yield* redisCluster
    const redis = yield* open({ url })
    const reserved = yield* redis.reserve
    for (const [index, key] of keys.entries()) {
      assert.deepStrictEqual([yield* increment(redis, key), yield* increment(reserved, key)], [1, 2])
      assert.strictEqual(yield* command(servers[index], "GET", key), "2")
    }
    const messages = yield* redis.subscribe("a")
    yield* redis.send("PUBLISH", "a", "to every node")
    assert.strictEqual((yield* Queue.take(messages)).message, "to every node")

    const odd = fc.sample(fc.string({ unit: fc.constantFrom("{", "}", "a", "é", "\n", "😀") }), {
      seed: 1,
      numRuns: 200
    })
    const slots = yield* Effect.forEach(odd, (key) => redis.send("CLUSTER", "KEYSLOT", key), { concurrency: 200 })
    assert.deepStrictEqual<unknown>(odd.map(slotOf), slots)

    const scanned: Array<string> = []
    for (let cursor: string | undefined; cursor !== "0";) {
      const page: [string, Array<string>] = yield* redis.send<[string, Array<string>]>(
        "SCAN",
        cursor ?? "0",
        "COUNT",
        "1"
      )
      cursor = page[0]
      scanned.push(...page[1])
    }
    assert.sameMembers(scanned, keys)
    assert.sameMembers(yield* redis.send<Array<string>>("KEYS", "*"), keys)

    const [from, to, third] = servers
    const slot = `${slotOf("b")}`
    const [fromId, toId] = yield* Effect.forEach([from, to], (server) => command<string>(server, "CLUSTER", "MYID"))
    yield* command(to, "CLUSTER", "SETSLOT", slot, "IMPORTING", fromId)
    yield* command(from, "CLUSTER", "SETSLOT", slot, "MIGRATING", toId)
    yield* command(from, "MIGRATE", "127.0.0.1", `${to.port}`, "b", "0", "30000")
    assert.strictEqual(yield* increment(redis, "b"), 3)
    for (const server of [to, from]) yield* command(server, "CLUSTER", "SETSLOT", slot, "NODE", toId)
    assert.strictEqual(yield* increment(redis, "b"), 4)

    // The first is the only address that it was given.
    yield* Effect.all([from.stop, third.stop])
    assert.include(yield* failureOf(increment(redis, "a")), `Redis at 127.0.0.1:${third.port}`)
    assert.strictEqual(yield* increment(redis, "c"), 3)
  })

  liveTest("or says that a Cluster is not set up", function*() {
    const config = async () => ["cluster-enabled yes", `cluster-port ${await freePort()}`]
    const redis = yield* open({ url: (yield* redisServerWith({ config })).url })
    assert.include(yield* failureOf(redis.send("PING")), "its Cluster has no slots assigned")
  })
})
