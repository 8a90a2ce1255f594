// What a fleet's leases promise, whichever store it has.
import { assert } from "@effect/vitest"
import { Deferred, Effect, Fiber, Option, Stream } from "effect"
import { Rejection } from "effect-bulkhead"
import { FleetBulkhead } from "effect-bulkhead/fleet"
import { FakeDependency } from "effect-bulkhead/testing"
import { resultOf, start, startMany, stateOf } from "../../support.ts"
import { becomes, join, pass, queue, statBecomes, type Test, token, until } from "../support.ts"

/** Short enough to wait out on a real clock, and long enough to be renewed on a loaded machine. */
const lease = 2000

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
    "an instance that cannot renew stops its work before another gets in",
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
    "a lone instance whose lease ran out goes straight on",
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
