// Leases of an hour keep the older process silent, so the new one is always the first to reach Redis.
import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { assert } from "@effect/vitest"
import { Duration, Effect, Fiber } from "effect"
import { FleetStore } from "effect-bulkhead/fleet"
import { FakeDependency } from "effect-bulkhead/testing"
import {
  command,
  describeWithRedis,
  liveTest,
  redisReplicated,
  type RedisServer,
  redisServer,
  redisServerWith,
  untilAnswer
} from "../redis.ts"
import { resultOf, start, startMany, stateOf } from "../support.ts"
import { becomes, connect, join, layerNewRedis, queue, statBecomes, token } from "./support.ts"

const KEY = "effect-bulkhead:v1:fleet:{api}"

const lease = "1 hour"

const joinAt = (url: string, options: Parameters<typeof join>[1] = {}, layer = layerNewRedis) =>
  Effect.flatMap(connect(url, layer), ({ store }) => join(store, { lease, ...options }))

/** What the first call of a new process gets. The process then leaves. */
const newcomer = (url: string, layer = FleetStore.layerRedis) =>
  Effect.scoped(Effect.flatMap(joinAt(url, {}, layer), (bulkhead) => resultOf(bulkhead(Effect.void))))

const hold = (url: string) => Effect.flatMap(joinAt(url), (holder) => holder.scoped)

const subscribed = (server: RedisServer) => untilAnswer(server, /effect-bulkhead/, "PUBSUB", "CHANNELS")

describeWithRedis("a new process that reaches Redis first", () => {
  for (const data of ["nothing", "a snapshot from before the permit"]) {
    liveTest(`recovers after a restart with ${data}`, function*() {
      const server = yield* redisServer
      const holder = yield* joinAt(server.url)
      if (data !== "nothing") yield* command(server, "SAVE")
      yield* holder.scoped
      yield* server.restart
      assert.strictEqual(yield* newcomer(server.url), "Recovering")
    })
  }

  liveTest("recovers after a restart on NodeRedis too", function*() {
    const server = yield* redisServer
    yield* hold(server.url)
    yield* server.restart
    const { store } = yield* connect(server.url, FleetStore.layerRedis, NodeRedis.layer({ url: server.url }))
    assert.strictEqual(yield* resultOf((yield* join(store, { lease }))(Effect.void)), "Recovering")
  })

  for (const [loss, ...words] of [["FLUSHALL", "FLUSHALL"], ["FLUSHDB", "FLUSHDB"], ["an eviction", "DEL", KEY]]) {
    liveTest(`recovers after ${loss}`, function*() {
      const server = yield* redisServer
      yield* hold(server.url)
      yield* subscribed(server)
      yield* command(server, ...words)
      assert.strictEqual(yield* newcomer(server.url, layerNewRedis), "Recovering")
    })
  }

  liveTest("recovers on a promoted replica that missed the permit", function*() {
    const { servers: [primary, replica] } = yield* redisReplicated
    const holder = yield* joinAt(primary.url)
    yield* untilAnswer(replica, /^1$/, "EXISTS", KEY)
    yield* command(replica, "REPLICAOF", "NO", "ONE")
    yield* holder.scoped
    assert.strictEqual(yield* newcomer(replica.url, layerNewRedis), "Recovering")
  })

  liveTest("recovers where an ACL forbids INFO, but not each time that the fleet has been idle", function*() {
    const server = yield* redisServerWith({
      config: () => ["user app on >secret ~effect-bulkhead:* &effect-bulkhead:* +@all -@dangerous"]
    })
    const url = server.url.replace("//", "//app:secret@")
    yield* Effect.scoped(hold(url))
    yield* untilAnswer(server, /^\[\]$/, "PUBSUB", "CHANNELS")
    assert.isAbove(yield* command<number>(server, "TTL", `${KEY}:server`), 29 * 24 * 3600)
    yield* command(server, "DEL", KEY)
    assert.strictEqual(yield* newcomer(url), "ok")
    yield* server.restart
    assert.strictEqual(yield* newcomer(url), "Recovering")
  })

  liveTest("waits for the longer lease of an older process", function*() {
    const server = yield* redisServer
    const older = yield* joinAt(server.url)
    yield* server.restart
    yield* joinAt(server.url, { lease: "1 minute" }, FleetStore.layerRedis)
    yield* becomes(resultOf(older(Effect.void)), "Recovering")
    const error = yield* Effect.flip(older(Effect.void))
    assert.isAbove(Duration.toMinutes("retryAfter" in error ? error.retryAfter! : Duration.zero), 50)
  })
})

describeWithRedis("a first deployment", () => {
  liveTest("waits until Redis has been up for a lease, and no longer", function*() {
    const before = Date.now()
    const { url } = yield* redisServer
    const first = yield* joinAt(url, { lease: 2000, queue }, FleetStore.layerRedis)
    yield* becomes(resultOf(first(Effect.void)), "ok")
    // A token is Redis's time in microseconds.
    assert.isAtLeast((yield* first(token)) / 1000, before + 2000)
    yield* untilAnswer({ url }, /uptime_in_seconds:([3-9]|\d\d)/, "INFO", "server")
    const second = yield* joinAt(url, { name: "other", lease: 2000 }, FleetStore.layerRedis)
    assert.notStrictEqual((yield* second.stats).store, "recovering")
  })

  liveTest("does not wait because Redis was once flushed", function*() {
    const server = yield* redisServer
    yield* command(server, "FLUSHALL")
    assert.strictEqual(yield* newcomer(server.url, layerNewRedis), "ok")
  })

  liveTest("does not wait because another database has a fleet of the same name", function*() {
    const server = yield* redisServer
    yield* hold(`${server.url}/1`)
    yield* subscribed(server)
    assert.strictEqual(yield* newcomer(server.url, layerNewRedis), "ok")
  })
})

describeWithRedis("a process with a localLimit", () => {
  liveTest("starts while Redis is down, keeps admitting while it recovers, and joins", function*() {
    const server = yield* redisServer
    yield* server.stop
    const options = { limit: 4, lease: 2000, queue, whenStoreDown: { localLimit: 2 } }
    const bulkhead = yield* joinAt(server.url, options, FleetStore.layerRedis)
    const api = yield* FakeDependency.make()
    const calls = yield* startMany(9, bulkhead(api.call))
    assert.deepInclude(yield* bulkhead.stats, { store: "down", active: 2, queued: 7 })
    yield* server.restart
    yield* statBecomes(bulkhead, (stats) => stats.active, 4)
    assert.deepStrictEqual(new Set(calls.map(stateOf)), new Set(["pending"]))
    assert.strictEqual(yield* resultOf((yield* joinAt(server.url, { limit: 4 }))(Effect.void)), "Full")
  })

  liveTest("admits its share during a recovery, less what the others are known to hold", function*() {
    const { url } = yield* redisServer
    const options = { limit: 3, whenStoreDown: { localLimit: 2 } }
    const [a, b] = [yield* joinAt(url, options, FleetStore.layerRedis), yield* joinAt(url, options)]

    yield* Effect.all([a.scoped, a.scoped])
    yield* untilAnswer({ url }, / 3600000 3 2 /, "HVALS", KEY)
    const [third, fourth] = [yield* start(b(Effect.never)), yield* start(b(Effect.never))]
    assert.strictEqual(yield* resultOf(Fiber.join(fourth)), "Full")
    assert.strictEqual(stateOf(third), "pending")
    assert.deepInclude(yield* b.stats, { store: "recovering", limit: 2, active: 1 })
  })
})
