import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { startProvider } from "../../examples/fleet/provider.ts"
import { startReplica } from "../../examples/fleet/replicas.ts"
import { describeWithRedis } from "../redis.ts"
import { observed, resultOf } from "../support.ts"
import { join, redisBackend, until } from "./support.ts"

type Replica = Effect.Success<ReturnType<typeof startReplica>>

const lease = 2000

const countOf = (replica: Replica, outcome: string) =>
  Effect.map(replica.progress, ({ outcomes }) => outcomes[outcome] ?? 0)

/** Waits until each replica has had `more` further calls end in this way. */
const eachGets = Effect.fnUntraced(function*(replicas: ReadonlyArray<Replica>, outcome: string, more = 1) {
  const before = yield* Effect.forEach(replicas, (replica) => countOf(replica, outcome))
  for (const [index, replica] of replicas.entries()) {
    yield* until(Effect.map(countOf(replica, outcome), (count) => count >= before[index] + more))
  }
})

const skewed = (minutes: number) => [
  "--import",
  `data:text/javascript,const now = Date.now; Date.now = () => now() + ${minutes * 60_000}`
]

describeWithRedis("a fleet of real processes", () => {
  it.live("stays within its limit while processes join and are killed, with clocks minutes apart", () =>
    Effect.gen(function*() {
      const { server } = yield* redisBackend
      const provider = yield* startProvider(100)
      const replica = (minutes: number) =>
        startReplica({ providerUrl: provider.url, redisUrl: server.url, limit: 8, callers: 12, lease }, skewed(minutes))
      const [ahead, behind, doomed] = yield* Effect.forEach([10, -10, 0], replica, { concurrency: 3 })
      yield* eachGets([ahead, behind, doomed], "ok", 10)
      yield* doomed.signal("SIGKILL")
      const late = yield* replica(-30)
      yield* ahead.signal("SIGKILL")
      yield* eachGets([behind, late], "ok", 10)
      assert.isAtMost(provider.counts.peak, 8)
      // The survivors come to have every permit.
      provider.counts.peak = 0
      yield* until(() => provider.counts.peak >= 8)
      yield* eachGets([behind, late], "ok", 10)
      assert.strictEqual(provider.counts.peak, 8)
    }))

  it.live("gets a killed process's permit back within a lease, while a long call keeps its own", () =>
    observed(() =>
      Effect.gen(function*() {
        const { server, store } = yield* redisBackend
        const provider = yield* startProvider(600_000)
        const replica = startReplica({ providerUrl: provider.url, redisUrl: server.url, limit: 2, callers: 1, lease })
        const [killed, survivor] = yield* Effect.all([replica, replica], { concurrency: 2 })
        yield* until(() => provider.counts.running === 2)
        const next = yield* join(store, { name: "provider", limit: 2, queue: { size: 1, maxWait: lease + 1500 } })
        yield* killed.signal("SIGKILL")
        yield* next.scoped
        const other = yield* join(store, { name: "provider", limit: 2, queue: { size: 1, maxWait: lease } })
        assert.strictEqual(yield* resultOf(other(Effect.void)), "WaitTimeout")
        assert.deepStrictEqual(provider.counts, { running: 1, peak: 2, started: 2 })

        // A process that is paused past its lease loses the permit, and stops the work when it runs again.
        yield* survivor.signal("SIGSTOP")
        yield* until(Effect.map(resultOf(other.scoped), (result) => result === "ok"))
        yield* survivor.signal("SIGCONT")
        yield* until(() => provider.counts.running === 0)
        assert.strictEqual(yield* countOf(survivor, "LeaseLostError"), 1)
      })
    ))

  it.live("settles every call and recovers unaided when Redis is flushed of scripts, frozen or restarted", () =>
    observed(() =>
      Effect.gen(function*() {
        const { redis, server } = yield* redisBackend
        const provider = yield* startProvider(20)
        const replica = startReplica({ providerUrl: provider.url, redisUrl: server.url, limit: 4, callers: 6, lease })
        const replicas = yield* Effect.all([replica, replica], { concurrency: 2 })
        yield* eachGets(replicas, "ok", 10)

        yield* redis.send("SCRIPT", "FLUSH")
        yield* eachGets(replicas, "ok", 10)

        yield* server.freeze
        yield* eachGets(replicas, "StoreDown", 24)
        yield* server.thaw
        yield* eachGets(replicas, "ok", 10)

        yield* server.stop
        yield* eachGets(replicas, "StoreDown", 24)
        yield* server.restart
        yield* eachGets(replicas, "ok", 10)

        assert.strictEqual(provider.counts.peak, 4)
        // The queue's two seconds bound every wait. The rest is for a loaded machine.
        for (const replica of replicas) assert.isBelow((yield* replica.progress).slowest, 5000)
      })
    ))
})
