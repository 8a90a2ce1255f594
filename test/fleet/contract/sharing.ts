// How a fleet shares its limit, whichever store it has.
import { assert } from "@effect/vitest"
import { Effect, Exit, Fiber, Scope } from "effect"
import { FakeDependency } from "effect-bulkhead/testing"
import { describeExit, resultOf, start, startMany, stateOf } from "../../support.ts"
import { becomes, join, queue, statBecomes, type Test, until } from "../support.ts"

export const sharing = (test: Test): void => {
  test(
    "instances share one limit, and a refusal counts the whole fleet",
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
      yield* until(() => b.wire.delivered.slice(1).at(-1)?.ask === 0)
      yield* api.finish
      assert.strictEqual(yield* resultOf(a(Effect.void)), "ok")
      assert.strictEqual(yield* api.started, 1)
    })
  )

  test(
    "a release wakes the instance whose turn it is",
    Effect.fnUntraced(function*({ store }) {
      let wakes = 0
      const listen: typeof store.listen = (name, instance, wake) =>
        store.listen(name, instance, () => (wakes++, wake()))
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
    "a long queue in one instance does not starve another",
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
    "nor does it starve an instance that has no queue",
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
    "the lowest live limit holds, until its instance leaves",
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
