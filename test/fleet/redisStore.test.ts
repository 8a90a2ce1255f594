import { assert, it } from "@effect/vitest"
import { Clock, Effect, Exit, Fiber, Queue, type Scope } from "effect"
import { FakeDependency } from "effect-bulkhead/testing"
import fc from "fast-check"
import type { Answer, Receipt, Report, Store } from "../../src/fleet/internal/protocol.ts"
import { describeWithRedis } from "../redis.ts"
import { observed, resultOf, start, startMany, stateOf } from "../support.ts"
import { becomes, join, memoryBackend, redisBackend, statBecomes, token, until } from "./support.ts"

const KEY = "effect-bulkhead:v1:fleet:{api}"

const first: Receipt = { sequence: 0, expiresAt: 0, token: 0, longestLease: 0 }

const report = (fields: Partial<Report>): Report => ({
  ...{ name: "api", instance: "a", sequence: 1, limit: 3, lease: 60_000 },
  ...{ held: 0, ask: 0, patience: 0, leaving: false, last: first, sinceLast: 0 },
  ...fields
})

const test = (
  name: string,
  body: (backend: Effect.Success<typeof redisBackend>) => Effect.Effect<void, unknown, Scope.Scope>
) => it.live(name, () => observed(() => Effect.flatMap(redisBackend, body)), { concurrent: true })

describeWithRedis("the Redis store's own promises", () => {
  test(
    "it writes version 1 of the stored format, in keys that expire",
    Effect.fnUntraced(function*({ redis, store }) {
      const answer = yield* store.exchange(report({ sequence: 7, held: 1, ask: 6, patience: 9 }))
      const seenAt = answer.expiresAt - 60_000
      assert.sameMembers(yield* redis.send<Array<string>>("KEYS", "*"), [KEY, `${KEY}:server`])
      const runId = /run_id:(\w+)/.exec(yield* redis.send<string>("INFO", "server"))![1]
      assert.deepStrictEqual(
        yield* redis.send("HMGET", `${KEY}:server`, "runId", "since", "moved"),
        [runId, `${seenAt}`, "0"]
      )
      assert.deepStrictEqual(
        yield* redis.send("HMGET", KEY, "token", "turn", "recoverUntil", "a"),
        [`${answer.token}`, "3", "0", `7 ${seenAt} 60000 3 3 4 0 3`]
      )
      assert.strictEqual(yield* redis.send("HLEN", KEY), 4)
      for (const key of [KEY, `${KEY}:server`]) {
        assert.closeTo(yield* redis.send<number>("PEXPIRETIME", key), seenAt + 120_000, 10_000)
      }
      assert.strictEqual(Math.floor((answer.token - 2) / 1000), seenAt)

      yield* store.exchange(report({ name: "a} b" }))
      assert.strictEqual(yield* redis.send("EXISTS", "effect-bulkhead:v1:fleet:{a%7D%20b}"), 1)
    })
  )

  test(
    "it reads version 1, and wakes instances on its channels",
    Effect.fnUntraced(function*({ redis, store }) {
      // Written in the future, so that neither the lease nor the place in line can end during the test.
      const soon = Date.now() + 600_000
      yield* redis.send("HSET", KEY, "token", "8000000000000000", "turn", "9", "recoverUntil", "0")
      yield* redis.send("HSET", KEY, "other", `5 ${soon} 90000 4 2 1 0 9`, "dead", "5 1000 90000 1 1 0 0 1")
      const messages = yield* redis.subscribe(`${KEY}:other`)
      assert.deepInclude(yield* store.exchange(report({ limit: 9, ask: 5 })), {
        ...{ granted: 1, limit: 4, active: 4, instances: 2 },
        ...{ token: 8000000000000001, longestLease: 90_000, recovering: 0 }
      })
      assert.deepStrictEqual(yield* Queue.take(messages), { channel: `${KEY}:other`, message: "" })
      assert.deepStrictEqual(yield* redis.send("HMGET", KEY, "other", "dead"), [`5 ${soon} 90000 4 2 1 1 11`, null])
    })
  )

  test(
    "it gives the same answers as the memory store",
    Effect.fnUntraced(function*({ store }) {
      const step = fc.record({
        instance: fc.constantFrom("a", "b", "c", "d"),
        limit: fc.constantFrom(0, 3, 6, 6, 6, 6, 6, 9, 9, 9),
        held: fc.nat(2),
        ask: fc.nat(5),
        patience: fc.nat(4),
        leaving: fc.constantFrom(false, false, false, true),
        overtaken: fc.constantFrom(false, false, false, false, true)
      })
      const answers = (store: Store, reports: ReadonlyArray<Report>) =>
        Effect.forEach(reports, (report) => Effect.exit(store.exchange(report)), { concurrency: "unbounded" })
      const shared = (exit: Exit.Exit<Answer, string>) =>
        Exit.isSuccess(exit) ? { ...exit.value, token: 0, expiresAt: 0 } : "refused"
      yield* store.exchange(report({}))
      for (
        const [run, steps] of fc.sample(fc.array(step, { minLength: 25, maxLength: 25 }), { seed: 5, numRuns: 40 })
          .entries()
      ) {
        const reports = steps.map(({ overtaken, ...fields }, index) =>
          report({
            ...fields,
            ...fields.leaving && { held: 0, ask: 0 },
            name: `run ${run}`,
            sequence: overtaken ? 1 : index + 1
          })
        )
        // Sent all at once, so that no place in line runs out between two of them.
        const [redis, memory] = [yield* answers(store, reports), yield* answers((yield* memoryBackend).store, reports)]
        assert.deepStrictEqual(redis.map(shared), memory.map(shared))
      }
    })
  )

  test(
    "one round trip acquires and one releases, for any number of calls",
    Effect.fnUntraced(function*({ redis, store }) {
      const bulkhead = yield* join(store, { limit: 100, lease: "1 hour" })
      const api = yield* FakeDependency.make()
      const scripts = Effect.map(
        redis.send<string>("INFO", "commandstats"),
        (info) => Number(/cmdstat_evalsha:calls=(\d+)/.exec(info)![1])
      )
      for (const calls of [1, 100]) {
        const before = yield* scripts
        yield* startMany(calls, bulkhead(api.call))
        yield* becomes(api.running, calls)
        assert.strictEqual((yield* scripts) - before, 1)
        yield* api.finishAll
        yield* until(() => bulkhead.wire.delivered.at(-1)!.ask === 0)
        assert.strictEqual((yield* scripts) - before, 2)
      }
    })
  )

  test(
    "tokens keep rising across a restart that no instance lives through",
    Effect.fnUntraced(function*({ redis, server, store }) {
      const next = Effect.scoped(Effect.flatMap(join(store), (bulkhead) => bulkhead(token)))
      const before = yield* next
      yield* server.restart
      yield* until(Effect.isSuccess(redis.send("PING")))
      assert.isAbove(yield* next, before)
    })
  )

  test(
    "tokens keep rising if Redis's clock is set back",
    Effect.fnUntraced(function*({ store }) {
      const last = { ...first, token: ((yield* Clock.currentTimeMillis) + 600_000) * 1000 }
      assert.strictEqual((yield* store.exchange(report({ ask: 1, last }))).token, last.token + 1)
    })
  )

  test(
    "no lease ends because Redis's clock jumps forward",
    Effect.fnUntraced(function*({ redis, store }) {
      // As things look after a jump of ten minutes: by its own clock, the reporter was answered a second ago.
      const seenAt = Date.now() - 600_000
      yield* redis.send("HSET", KEY, "a", `1 ${seenAt} 60000 3 0 0 0 1`, "holder", `1 ${seenAt} 60000 3 2 0 0 2`)
      yield* redis.send("HSET", KEY, "dead", `1 ${seenAt - 60_000} 60000 3 1 0 0 3`)
      const last = { sequence: 1, expiresAt: seenAt + 60_000, token: 0, longestLease: 60_000 }
      assert.deepInclude(yield* store.exchange(report({ sequence: 2, ask: 3, last, sinceLast: 1000 })), {
        ...{ granted: 1, instances: 2, recovering: 0 }
      })
      assert.deepInclude(yield* store.exchange(report({ instance: "b", ask: 1 })), { granted: 0, active: 3 })
    })
  )

  test(
    "older data, from a snapshot or a lagging replica, counts as lost",
    Effect.fnUntraced(function*({ redis, server, store }) {
      const [holder, other] = [yield* join(store, { limit: 2, lease: "1 hour" }), yield* join(store, { limit: 2 })]
      yield* redis.send("SAVE")
      const call = yield* start(holder(Effect.never))
      yield* statBecomes(holder, (stats) => stats.active, 1)
      yield* server.restart
      yield* becomes(resultOf(holder(Effect.void)), "Recovering")
      yield* becomes(resultOf(other(Effect.void)), "Recovering")
      assert.strictEqual(stateOf(call), "pending")
    })
  )

  test(
    "an error from Redis is a refusal that quotes it",
    Effect.fnUntraced(function*({ redis, store }) {
      yield* redis.send("SET", KEY, "something else")
      assert.match((yield* Effect.flip((yield* join(store))(Effect.void))).message, /cannot reach its store: WRONGTYPE/)
    })
  )

  it.live("a blocked event loop is not taken for a store that is down", () =>
    Effect.gen(function*() {
      const bulkhead = yield* join((yield* redisBackend).store)
      const call = yield* start(bulkhead(Effect.void))
      yield* Effect.yieldNow
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200)
      assert.strictEqual(yield* resultOf(Fiber.join(call)), "ok")
    }))
})
