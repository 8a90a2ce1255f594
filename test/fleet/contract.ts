// What a fleet promises, whichever store it has.
import { assert } from "@effect/vitest"
import { Deferred, Effect, Exit, Fiber, Option, Scope, Stream } from "effect"
import { Rejection } from "effect-bulkhead"
import { FleetBulkhead } from "effect-bulkhead/fleet"
import { FakeDependency } from "effect-bulkhead/testing"
import { describeExit, resultOf, start, startMany, stateOf } from "../support.ts"
import { type Backend, becomes, join, pass, queue, statBecomes, token, until } from "./support.ts"

export type Test = (name: string, body: (backend: Backend) => Effect.Effect<void, unknown, Scope.Scope>) => void

/** Short enough to wait out on a real clock, and long enough to be renewed on a loaded machine. */
const lease = 2000

export const sharing = (test: Test): void => {
  test(
    "members share one limit, and a refusal counts the whole fleet",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store, { limit: 3 }), yield* join(store, { limit: 3 })]
      const api = yield* FakeDependency.make()
      yield* startMany(2, a(api.call))
      yield* becomes(api.running, 2)
      const calls = yield* startMany(3, b(api.call))
      yield* until(() => stateOf(calls[2]) !== "pending")
      assert.deepStrictEqual(calls.map(stateOf), ["pending", "Full", "Full"])
      assert.strictEqual(
        (yield* Effect.flip(b(Effect.void))).message,
        `Bulkhead "api" is full: 3 of 3 active, no queue.`
      )
      assert.deepInclude(yield* b.stats, { active: 1, fleet: { active: 3, processes: 2 }, store: "up", rejected: 3 })
      yield* api.finish
      yield* becomes(resultOf(b(Effect.void)), "ok")
      assert.strictEqual(yield* api.peak, 3)
    })
  )

  test(
    "other names have permits of their own",
    Effect.fnUntraced(function*({ store }) {
      for (const name of ["a", "a}", "{a}", "%7Ba%7D", "a}:x y\n'\"", "token"]) {
        yield* (yield* join(store, { name })).scoped
      }
      assert.strictEqual(yield* resultOf((yield* join(store, { name: "a}" }))(Effect.void)), "Full")
    })
  )

  test(
    "waiters start in order, and the queue is bounded",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store), yield* join(store, { queue: { size: 3, maxWait: "Infinity" } })]
      const api = yield* FakeDependency.make()
      yield* start(a(api.call))
      yield* becomes(api.running, 1)
      const order: Array<number> = []
      const calls = yield* Effect.forEach([0, 1, 2, 3, 4], (n) => start(b(Effect.sync(() => order.push(n)))))
      yield* statBecomes(b, (stats) => stats.queued, 3)
      yield* api.finish
      assert.deepStrictEqual((yield* Fiber.awaitAll(calls)).map(describeExit), ["ok", "ok", "ok", "Full", "Full"])
      assert.deepStrictEqual(order, [0, 1, 2])
    })
  )

  test(
    "a waiter that timed out never starts, and gives up its place",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store), yield* join(store, { queue: { size: 1, maxWait: 50 } })]
      const api = yield* FakeDependency.make()
      yield* start(a(api.call))
      yield* becomes(api.running, 1)
      const waiter = yield* start(b(api.call))
      yield* until(() => stateOf(waiter) === "WaitTimeout")
      yield* until(() => b.wire.delivered.at(-1)!.ask === 0)
      yield* api.finish
      assert.strictEqual(yield* resultOf(a(Effect.void)), "ok")
      assert.strictEqual(yield* api.started, 1)
    })
  )

  test(
    "a release wakes the member whose turn it is",
    Effect.fnUntraced(function*({ store }) {
      let wakes = 0
      const listen: typeof store.listen = (name, member, wake) => store.listen(name, member, () => (wakes++, wake()))
      const [a, b] = [yield* join(store), yield* join({ ...store, listen }, { queue })]
      // A subscription takes a moment to begin, and until then a waiter polls.
      while (wakes === 0) {
        const api = yield* FakeDependency.make()
        yield* until(Effect.map(resultOf(a(Effect.void)), (result) => result === "ok"))
        yield* start(a(api.call))
        yield* becomes(api.running, 1)
        const waiter = yield* start(b(Effect.succeed("done")))
        yield* statBecomes(b, (stats) => stats.queued, 1)
        yield* api.finish
        // No time passes here under TestClock, so no poll can be what starts it.
        assert.strictEqual(yield* Fiber.join(waiter), "done")
      }
    })
  )

  test(
    "a long queue in one member does not starve another",
    Effect.fnUntraced(function*({ store }) {
      const [busy, quiet] = [yield* join(store, { queue }), yield* join(store, { queue })]
      const api = yield* FakeDependency.make()
      const order: Array<string> = []
      const call = (who: string) => Effect.andThen(Effect.sync(() => order.push(who)), api.call)
      yield* startMany(50, busy(call("busy")))
      yield* becomes(api.running, 1)
      yield* startMany(3, quiet(call("quiet")))
      yield* statBecomes(quiet, (stats) => stats.queued, 3)
      for (let started = 2; started <= 7; started++) {
        yield* api.finish
        yield* becomes(api.started, started)
      }
      assert.deepStrictEqual(order, ["busy", "quiet", "busy", "quiet", "busy", "quiet", "busy"])
    })
  )

  test(
    "nor does it starve a member that has no queue",
    Effect.fnUntraced(function*({ store }) {
      const [busy, quiet] = [yield* join(store, { queue }), yield* join(store)]
      const api = yield* FakeDependency.make()
      yield* startMany(50, busy(api.call))
      const results: Array<string> = []
      while (!results.includes("ok") && results.length < 20) {
        yield* until(Effect.map(Effect.zip(api.running, busy.stats), ([n, { fleet }]) => n === 1 || fleet.active === 1))
        results.push(yield* resultOf(quiet(Effect.void)))
        const reports = busy.wire.delivered.length
        yield* api.finish
        yield* until(() => busy.wire.delivered.length > reports)
      }
      assert.include(results, "ok")
    })
  )

  test(
    "the lowest live limit holds, until its member leaves",
    Effect.fnUntraced(function*({ store }) {
      const api = yield* FakeDependency.make()
      const old = yield* join(store, { limit: 5, queue })
      const next = yield* join(store, { limit: 2 })
      yield* startMany(9, old(api.call))
      yield* statBecomes(old, (stats) => stats.queued, 7)
      assert.deepInclude(yield* old.stats, { limit: 2, active: 2 })
      yield* next.drain
      yield* becomes(api.running, 5)
      assert.strictEqual(yield* api.peak, 5)
    })
  )

  test(
    "a call cancelled while its acquire is in flight leaks nothing",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store), yield* join(store)]
      const api = yield* FakeDependency.make()
      yield* a.wire.answers.close
      const call = yield* start(a(api.call))
      yield* until(() => a.wire.delivered.some(({ ask }) => ask === 1))
      yield* Fiber.interrupt(call)
      assert.strictEqual(yield* resultOf(b(Effect.void)), "Full")
      const reports = a.wire.delivered.length
      yield* a.wire.answers.open
      yield* until(() => a.wire.delivered.length > reports)
      assert.strictEqual(yield* resultOf(b(Effect.void)), "ok")
      assert.strictEqual(yield* api.started, 0)
    })
  )

  test(
    "closing refuses waiters, and returns the permits before it ends",
    Effect.fnUntraced(function*({ store }) {
      const scope = yield* Scope.fork(yield* Effect.scope)
      const [a, b] = [yield* Scope.provide(join(store, { queue }), scope), yield* join(store)]
      const calls = yield* startMany(2, a(Effect.never))
      yield* statBecomes(a, (stats) => stats.queued, 1)
      yield* Scope.close(scope, Exit.void)
      assert.deepStrictEqual(calls.map(stateOf), ["interrupted", "Closed"])
      assert.strictEqual(yield* resultOf(b(Effect.void)), "ok")
      assert.strictEqual((yield* b.stats).fleet.processes, 1)
    })
  )
}

export const leases = (test: Test): void => {
  test(
    "a lease is renewed while the permit is held, by abandoned work too",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store, { limit: 20, lease }), yield* join(store, { limit: 20 })]
      const api = yield* FakeDependency.make({ ignoresCancellation: true })
      const calls = yield* startMany(20, a(api.call))
      yield* becomes(api.running, 20)
      yield* Fiber.interruptAll(calls.slice(10))
      const reports = a.wire.delivered.length
      yield* until(() => a.wire.delivered.length >= reports + 6)
      assert.deepInclude(a.wire.delivered.at(-1), { held: 20 })
      assert.strictEqual(yield* resultOf(b(Effect.void)), "Full")
      assert.deepInclude(yield* a.stats, { abandoned: 10, leasesLost: 0 })
      yield* api.finishAll
      yield* becomes(resultOf(b(Effect.void)), "ok")
    })
  )

  test(
    "giveUpStuck lets others have the permits of stuck work",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store, { lease, stuckAfter: 100, giveUpStuck: true }), yield* join(store)]
      const api = yield* FakeDependency.make({ ignoresCancellation: true })
      const call = yield* start(a(api.call))
      yield* becomes(api.running, 1)
      yield* Fiber.interrupt(call)
      yield* becomes(resultOf(b(Effect.void)), "ok")
      assert.deepInclude(yield* a.stats, { stuck: 1 })
      assert.strictEqual(yield* resultOf(a(Effect.void)), "Full")
    })
  )

  test(
    "a member that cannot renew stops its work before another gets in",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store, { limit: 3, lease }), yield* join(store, { limit: 3, queue })]
      const api = yield* FakeDependency.make()
      const holders = [
        yield* start(a(api.call)),
        yield* start(Stream.runDrain(a.stream(Stream.fromEffect(api.call)))),
        yield* start(Effect.scoped(Effect.andThen(a.scoped, api.call)))
      ]
      yield* becomes(api.running, 3)
      a.wire.state = "silent"
      const next = yield* start(b(api.running))
      yield* until(() => stateOf(next) !== "pending")
      assert.strictEqual(yield* Fiber.join(next), 0)
      assert.deepStrictEqual(holders.map(stateOf), ["LeaseLostError", "LeaseLostError", "interrupted"])
      const error = yield* Effect.flip(Fiber.join(holders[0]))
      assert.isFalse(Rejection.isRejection(error))
      assert.match(
        error.message,
        /^Fleet bulkhead "api" interrupted a running call, because it could not renew its lease/
      )
      assert.deepInclude(yield* a.stats, { active: 0, leasesLost: 3, store: "down" })
    })
  )

  test(
    "a short outage refuses new calls and spares running ones",
    Effect.fnUntraced(function*({ store }) {
      const a = yield* join(store, { limit: 2, queue })
      const api = yield* FakeDependency.make()
      const calls = yield* startMany(3, a(api.call))
      yield* statBecomes(a, (stats) => stats.queued, 1)
      a.wire.state = "cut"
      yield* until(() => stateOf(calls[2]) === "StoreDown")
      const error = yield* Effect.flip(a(api.call))
      assert.strictEqual(error.message, `Bulkhead "api" cannot reach its store: the wire is cut.`)
      a.wire.state = "up"
      yield* statBecomes(a, (stats) => stats.store, "up")
      yield* api.finishAll
      assert.deepStrictEqual(calls.map(stateOf), ["ok", "ok", "StoreDown"])
    })
  )

  test(
    "a grant whose answer is lost comes back with the next report",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store, { lease: "1 hour" }), yield* join(store)]
      yield* a.wire.answers.close
      const call = yield* start(a(Effect.void))
      yield* until(() => stateOf(call) === "StoreDown")
      yield* becomes(resultOf(b(Effect.void)), "ok")
    })
  )

  test(
    "localLimit admits a share while the store is down, then registers it",
    Effect.fnUntraced(function*({ store }) {
      const a = yield* join(store, { limit: 4, lease, queue, whenStoreDown: { localLimit: 2 } })
      const b = yield* join(store, { limit: 4 })
      const api = yield* FakeDependency.make()
      const first = yield* start(a(api.call))
      yield* becomes(api.running, 1)
      a.wire.state = "cut"
      assert.deepStrictEqual(yield* a(FleetBulkhead.fencingToken), Option.none())
      yield* startMany(3, a(api.call))
      yield* pass(lease + 100)
      assert.deepInclude(yield* a.stats, { limit: 2, active: 2, queued: 2, store: "down" })
      assert.strictEqual(stateOf(first), "pending")
      yield* api.finish
      assert.strictEqual(yield* api.started, 3)
      a.wire.state = "up"
      yield* becomes(api.running, 3)
      assert.strictEqual(yield* resultOf(b(b(Effect.void))), "Full")
    })
  )

  test(
    "after the data is lost nobody admits until holders have registered",
    Effect.fnUntraced(function*(backend) {
      const options = { limit: 2, lease }
      const [holder, finder] = [yield* join(backend.store, options), yield* join(backend.store, options)]
      const api = yield* FakeDependency.make()
      const before = yield* Deferred.make<number>()
      const long = yield* start(holder(Effect.andThen(Deferred.into(token, before), api.call)))
      yield* becomes(api.running, 1)
      yield* backend.wipe
      const error = yield* Effect.flip(finder(api.call))
      assert.deepNestedInclude(error, { "reason._tag": "Recovering" })
      assert.property(error, "retryAfter")
      const patient = yield* join(backend.store, { ...options, queue })
      const hasty = yield* join(backend.store, { ...options, queue: { size: 1, maxWait: lease / 4 } })
      assert.strictEqual(yield* resultOf(hasty(Effect.void)), "Recovering")
      const after = yield* Deferred.make<number>()
      yield* startMany(2, patient(Effect.andThen(Deferred.into(token, after), api.call)))
      yield* becomes(api.running, 2)
      assert.deepInclude(yield* patient.stats, { active: 1, queued: 1, store: "up" })
      assert.isAbove(yield* Deferred.await(after), yield* Deferred.await(before))
      assert.strictEqual(stateOf(long), "pending")
    })
  )

  test(
    "after an outage longer than the lease, holders register first",
    Effect.fnUntraced(function*({ store }) {
      const [a, b] = [yield* join(store, { limit: 2, lease }), yield* join(store, { limit: 2, lease })]
      const api = yield* FakeDependency.make({ ignoresCancellation: true })
      yield* Effect.all([start(a(api.call)), start(b(api.call))])
      yield* becomes(api.running, 2)
      a.wire.state = b.wire.state = "cut"
      yield* pass(lease + 200)
      a.wire.state = "up"
      yield* statBecomes(a, (stats) => stats.store, "recovering")
      b.wire.state = "up"
      yield* statBecomes(a, (stats) => stats.store, "up")
      assert.strictEqual(yield* resultOf(a(Effect.void)), "Full")
    })
  )

  test(
    "a lone member whose lease ran out goes straight on",
    Effect.fnUntraced(function*({ store }) {
      const a = yield* join(store, { lease })
      const call = yield* start(a(Effect.never))
      yield* statBecomes(a, (stats) => stats.active, 1)
      a.wire.state = "cut"
      yield* pass(lease + 200)
      a.wire.state = "up"
      yield* until(Effect.map(a.stats, (stats) => stats.store !== "down"))
      assert.deepStrictEqual([stateOf(call), yield* resultOf(a(Effect.void))], ["LeaseLostError", "ok"])
    })
  )

  test(
    "each permit has a higher token than the last, whoever holds it",
    Effect.fnUntraced(function*({ store }) {
      const tokens: Array<number> = []
      for (let round = 0; round < 3; round++) {
        yield* Effect.scoped(Effect.gen(function*() {
          const [a, b] = [yield* join(store, { limit: 6 }), yield* join(store, { limit: 6 })]
          tokens.push(...yield* Effect.all([a(token), a(token), a(token)], { concurrency: 3 }), yield* b(token))
        }))
      }
      assert.deepStrictEqual(tokens, [...new Set(tokens)].sort((x, y) => x - y))
      assert.isTrue(tokens.every(Number.isSafeInteger))
      assert.deepStrictEqual(yield* FleetBulkhead.fencingToken, Option.none())
    })
  )
}
