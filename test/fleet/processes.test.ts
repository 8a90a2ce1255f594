import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { startProvider } from "../../examples/fleet/provider.ts"
import { startReplica } from "../../examples/fleet/replicas.ts"
import { FIRST_RELEASE, firstRelease, hasHistory } from "../firstRelease.ts"
import { command, describeWithRedis, liveTest, redisServer } from "../redis.ts"
import { resultOf } from "../support.ts"
import { becomes, join, queue, redisBackend, until } from "./support.ts"

type Replica = Effect.Success<ReturnType<typeof startReplica>>

/** Long enough to be renewed on a loaded machine. */
const lease = 3000

const countOf = (replica: Replica, outcome: string) =>
  Effect.map(replica.progress, ({ outcomes }) => outcomes[outcome] ?? 0)

/** Waits until each replica has had `more` further calls end in this way. */
const eachGets = Effect.fnUntraced(function*(replicas: ReadonlyArray<Replica>, outcome: string, more = 10) {
  const before = yield* Effect.forEach(replicas, (replica) => countOf(replica, outcome))
  for (const [index, replica] of replicas.entries()) {
    yield* until(Effect.map(countOf(replica, outcome), (count) => count >= before[index] + more))
  }
})

/** Waits until every caller has had the call that it is making end, and the next one too. */
const noneHangs = Effect.fnUntraced(function*(replica: Replica) {
  const before = (yield* replica.progress).ended
  yield* until(Effect.map(replica.progress, ({ ended }) => ended.every((count, index) => count >= before[index] + 2)))
})

const skewed = (minutes: number) => ({
  nodeFlags: ["--import", `data:text/javascript,const now = Date.now; Date.now = () => now() + ${minutes * 60_000}`]
})

describeWithRedis("a fleet of real processes", () => {
  liveTest("stays within its limit while processes join and are killed, with clocks minutes apart", function*() {
    const server = yield* redisServer
    const provider = yield* startProvider(100)
    const replica = (minutes: number) =>
      startReplica({ providerUrl: provider.url, redisUrl: server.url, limit: 8, callers: 12, lease }, skewed(minutes))
    const [ahead, behind] = yield* Effect.forEach([10, -10], replica, { concurrency: 2 })
    yield* eachGets([ahead, behind], "ok")
    const late = yield* replica(-30)
    yield* ahead.signal("SIGKILL")
    yield* eachGets([behind, late], "ok")
    assert.isAtMost(provider.counts.peak, 8)
    // The survivors come to have every permit.
    provider.counts.peak = 0
    yield* until(() => provider.counts.peak >= 8)
    yield* eachGets([behind, late], "ok")
    assert.strictEqual(provider.counts.peak, 8)
  })

  liveTest("gets a killed or paused process's permit back, while a long call keeps its own", function*() {
    const { server, store } = yield* redisBackend
    const provider = yield* startProvider(600_000)
    const replica = startReplica({ providerUrl: provider.url, redisUrl: server.url, limit: 2, callers: 1, lease })
    const [killed, survivor] = yield* Effect.all([replica, replica], { concurrency: 2 })
    yield* until(() => provider.counts.running === 2)
    const next = yield* join(store, { name: "provider", limit: 2, queue })
    yield* killed.signal("SIGKILL")
    yield* next.scoped
    const other = yield* join(store, { name: "provider", limit: 2, queue: { size: 1, maxWait: lease / 3 } })
    assert.strictEqual(yield* resultOf(other(Effect.void)), "WaitTimeout")
    assert.deepStrictEqual(provider.counts, { running: 1, peak: 2, started: 2 })

    // A process that is paused past its lease loses the permit, and stops the work when it runs again.
    yield* survivor.signal("SIGSTOP")
    yield* becomes(resultOf(other.scoped), "ok")
    yield* survivor.signal("SIGCONT")
    yield* becomes(countOf(survivor, "LeaseLostError"), 1)
    yield* until(() => provider.counts.running === 0)
  })

  const other = hasHistory ? "a process of release 0.1.0" : "another process"
  if (!hasHistory) it.skip(`shares its limit with release 0.1.0 (this clone lacks commit ${FIRST_RELEASE})`)

  liveTest(`shares its limit with ${other}, and no call hangs, through every kind of outage`, function*() {
    const server = yield* redisServer
    const provider = yield* startProvider(20)
    const settings = { providerUrl: provider.url, redisUrl: server.url, limit: 4, callers: 6, lease }
    const launches = [hasHistory ? { root: yield* firstRelease } : {}, {}]
    const replicas = yield* Effect.forEach(launches, (launch) => startReplica(settings, launch), { concurrency: 2 })
    const current = hasHistory ? replicas.slice(1) : replicas
    yield* eachGets(replicas, "ok")
    yield* command(server, "SCRIPT", "FLUSH")
    // The restart below brings back this snapshot, which is out of date by then.
    yield* command(server, "SAVE")
    yield* eachGets(replicas, "ok")
    for (const [fault, cure] of [[server.freeze, server.thaw], [server.stop, server.restart]]) {
      yield* fault
      yield* eachGets(replicas, "StoreDown")
      yield* Effect.forEach(current, noneHangs)
      yield* cure
      yield* eachGets(replicas, "ok")
    }
    assert.strictEqual(provider.counts.peak, 4)
  })
})
