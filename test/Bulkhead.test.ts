import { assert, describe, it } from "@effect/vitest"
import { Cause, Clock, Effect, Exit, Fiber, Schema, Scope, Stream } from "effect"
import { Bulkhead, Fallback, Rejection, Timeout } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { AsyncLocalStorage } from "node:async_hooks"
import { resultOf, start, startMany, stateOf } from "./support.ts"

const blocking = (size: number) => ({ size, maxWait: "Infinity" as const })

describe("five callers, a limit of 2 and calls of 300 ms", () => {
  const call = Effect.andThen(Effect.sleep(300), Clock.currentTimeMillis)

  it.effect("blocking completes all five at 900 ms", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2, queue: blocking(10) })
      const callers = yield* startMany(5, bulkhead(call))
      yield* TestClock.adjust(900)
      assert.deepStrictEqual(yield* Fiber.joinAll(callers), [300, 300, 600, 600, 900])
    }))

  it.effect("refusing runs 2 and refuses 3", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2 })
      const callers = yield* startMany(5, bulkhead(call))
      assert.deepStrictEqual(callers.map(stateOf), ["pending", "pending", "Full", "Full", "Full"])
      yield* TestClock.adjust(300)
      assert.include(yield* bulkhead.stats, { active: 0, admitted: 2, succeeded: 2, rejected: 3 })
    }))

  it.effect("a fallback answers the 3 that are refused", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2 })
      const busy = Fallback.when(Rejection.isRejection, () => Effect.succeed("busy"))
      const callers = yield* startMany(5, call.pipe(bulkhead, busy))
      yield* TestClock.adjust(300)
      assert.deepStrictEqual(yield* Fiber.joinAll(callers), [300, 300, "busy", "busy", "busy"])
    }))

  it.effect("a queue of 1 admits exactly 3", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2, queue: blocking(1) })
      const callers = yield* startMany(5, bulkhead(call))
      yield* TestClock.adjust(600)
      assert.deepStrictEqual(callers.map(stateOf), ["ok", "ok", "ok", "Full", "Full"])
    }))
})

it.effect.each([{ protect: false, waits: 2000 }, { protect: true, waits: 0 }])(
  "beside two slow calls on a two-slot server, an instant call waits $waits ms (bulkhead: $protect)",
  ({ protect, waits }) =>
    Effect.gen(function*() {
      const server = yield* Bulkhead.make({ name: "server", limit: 2, queue: blocking(10) })
      const slow = yield* Bulkhead.make({ name: "slow", limit: 1, queue: blocking(10) })
      const slowCall = server(Effect.sleep("2 seconds"))
      yield* startMany(2, protect ? slow(slowCall) : slowCall)
      const instant = yield* start(server(Clock.currentTimeMillis))
      yield* TestClock.adjust("4 seconds")
      assert.strictEqual(yield* Fiber.join(instant), waits)
    })
)

describe("the queue", () => {
  it.effect("a waiter that timed out never starts, and its place is free at once", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: "1 second" } })
      const db = yield* FakeDependency.make()
      const [, waiter] = yield* startMany(2, bulkhead(db.call))
      yield* TestClock.adjust(999)
      assert.strictEqual(stateOf(waiter), "pending")
      yield* TestClock.adjust(1)
      const next = yield* start(bulkhead(Effect.void))
      assert.deepStrictEqual([waiter, next].map(stateOf), ["WaitTimeout", "pending"])
      yield* db.finishAll
      assert.strictEqual(stateOf(next), "ok")
      assert.strictEqual(yield* db.started, 1)
    }))

  it.effect("waiters that come and go never use up its places", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0, queue: blocking(3) })
      const first = yield* start(bulkhead(Effect.void))
      for (let i = 0; i < 100; i++) yield* Effect.flatMap(start(bulkhead(Effect.void)), Fiber.interrupt)
      const later = yield* startMany(3, bulkhead(Effect.void))
      yield* bulkhead.resize(1)
      assert.deepStrictEqual([first, ...later].map(stateOf), ["ok", "ok", "ok", "Full"])
    }))

  it.effect("a waiter that is interrupted between its grant and its start passes the permit on", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0, queue: blocking(3) })
      const callers: Array<Fiber.Fiber<unknown, unknown>> = []
      callers.push(yield* start(bulkhead(Effect.sync(() => callers[1].interruptUnsafe()))))
      callers.push(...yield* startMany(2, bulkhead(Effect.void)))
      yield* bulkhead.resize(2)
      assert.deepStrictEqual(callers.map(stateOf), ["ok", "interrupted", "ok"])
      assert.include(yield* bulkhead.stats, { active: 0, admitted: 2 })
    }))

  it.effect("a caller that comes straight back does not overtake a waiter", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: blocking(5) })
      const order: Array<string> = []
      const call = (name: string) => bulkhead(Effect.delay(Effect.sync(() => order.push(name)), 1))
      yield* start(Effect.andThen(call("a"), call("a")))
      yield* start(call("b"))
      yield* TestClock.adjust(3)
      assert.deepStrictEqual(order, ["a", "b", "a"])
    }))

  it.live("100,000 waiters with synchronous work drain without starving the event loop", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0, queue: blocking(100_000) })
      let done = 0
      let doneAtTimer = -1
      const waiters = yield* startMany(100_000, bulkhead(Effect.sync(() => done++)))
      setTimeout(() => doneAtTimer = done, 0)
      yield* bulkhead.resize(1)
      yield* Fiber.joinAll(waiters)
      assert.strictEqual(done, 100_000)
      assert.isAbove(doneAtTimer, 0)
      assert.isBelow(doneAtTimer, 100_000)
    }))

  it.effect("waiting does not spend the attempt's time", () =>
    Effect.gen(function*() {
      const timeout = yield* Timeout.make("6 seconds")
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: blocking(10) })
      const jobs = yield* startMany(10, Effect.sleep("5 seconds").pipe(timeout, bulkhead))
      yield* TestClock.adjust("50 seconds")
      assert.deepStrictEqual(jobs.map(stateOf), Array(10).fill("ok"))
    }))

  it.effect("a maxWait of zero refuses at once", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0, queue: { size: 5, maxWait: 0 } })
      assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "Full")
    }))

  it.live("queued work sees its own caller's AsyncLocalStorage", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2, queue: blocking(100) })
      const storage = new AsyncLocalStorage<number>()
      const ids = Array.from({ length: 100 }, (_, id) => id)
      const work = bulkhead(Effect.tap(Effect.sync(() => storage.getStore()), Effect.sleep(1)))
      assert.deepStrictEqual(yield* Fiber.joinAll(ids.map((id) => storage.run(id, () => Effect.runFork(work)))), ids)
    }))
})

describe("resize", () => {
  it.effect("to 0 lets running work finish and starts nothing, and to 1 resumes", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2, queue: blocking(5) })
      const db = yield* FakeDependency.make()
      const callers = yield* startMany(4, bulkhead(db.call))
      yield* bulkhead.resize(0)
      yield* db.finishAll
      assert.deepStrictEqual(callers.map(stateOf), ["ok", "ok", "pending", "pending"])
      assert.strictEqual(yield* db.started, 2)
      yield* bulkhead.resize(1)
      assert.include(yield* bulkhead.stats, { limit: 1, active: 1, queued: 1 })
    }))
})

describe("closing", () => {
  it.effect("gives each queued and each new caller a typed error", () =>
    Effect.gen(function*() {
      const scope = yield* Scope.make()
      const bulkhead = yield* Scope.provide(Bulkhead.make({ name: "db", limit: 1, queue: blocking(3) }), scope)
      const callers = yield* startMany(4, bulkhead(Effect.never))
      yield* Scope.close(scope, Exit.void)
      assert.deepStrictEqual(callers.map(stateOf), ["interrupted", "Closed", "Closed", "Closed"])
      assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "Closed")
    }))

  it.effect("returns as soon as running work has finished", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, drain: "5 seconds" })
      const call = yield* start(bulkhead(Effect.sleep("1 second")))
      const drain = yield* start(bulkhead.drain)
      yield* TestClock.adjust("1 second")
      assert.deepStrictEqual([call, drain].map(stateOf), ["ok", "ok"])
    }))

  it.effect("interrupts every kind of holder after `drain`, and returns on time even if work is stuck", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 4, drain: "5 seconds" })
      const fibers = [
        yield* start(bulkhead(Effect.never)),
        yield* start(Effect.scoped(Effect.andThen(bulkhead.scoped, Effect.never))),
        yield* start(Stream.runDrain(bulkhead.stream(Stream.never))),
        yield* start(bulkhead(Effect.uninterruptible(Effect.sleep("1 hour")))),
        yield* start(bulkhead.drain)
      ]
      yield* TestClock.adjust(4999)
      assert.deepStrictEqual(fibers.map(stateOf), Array(5).fill("pending"))
      yield* TestClock.adjust(1)
      assert.deepStrictEqual(fibers.map(stateOf), ["interrupted", "interrupted", "interrupted", "pending", "ok"])
      assert.include(yield* bulkhead.stats, { active: 1, abandoned: 1 })
      yield* TestClock.adjust("1 hour")
    }))

  it.effect("starts no waiter that was granted its permit just before the end", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0, queue: blocking(2) })
      const callers = [yield* start(bulkhead(bulkhead.drain)), yield* start(bulkhead(Effect.void))]
      yield* bulkhead.resize(2)
      assert.strictEqual(stateOf(callers[1]), "Closed")
      assert.include(yield* bulkhead.stats, { active: 0, admitted: 1 })
    }))

  it.live("waits by default on the real clock", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
      const call = yield* start(bulkhead(Effect.sleep(20)))
      yield* bulkhead.drain
      assert.strictEqual(yield* resultOf(Fiber.join(call)), "ok")
    }))
})

describe("scoped and Stream permits", () => {
  it.effect("a scoped permit lasts until its Scope closes", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
      const scope = yield* Scope.make()
      yield* Scope.provide(bulkhead.scoped, scope)
      assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "Full")
      yield* Scope.close(scope, Exit.void)
      assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "ok")
    }))

  it.effect("reading one item of a Stream and stopping admits the next call", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
      const endless = bulkhead.stream(Stream.fromEffectRepeat(Effect.map(bulkhead.stats, ({ active }) => active)))
      assert.deepStrictEqual(yield* Stream.runCollect(Stream.take(endless, 1)), [1])
      assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "ok")
    }))

  it.effect("a Stream gives its permit back when it ends or fails, though its consumer goes on", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
      const parts = bulkhead.stream(Stream.make(1)).pipe(
        Stream.concat(bulkhead.stream(Stream.fail("lost"))),
        Stream.catch(() => bulkhead.stream(Stream.make(2)))
      )
      assert.deepStrictEqual(yield* Stream.runCollect(parts), [1, 2])
      assert.include(yield* bulkhead.stats, { active: 0, succeeded: 2, failed: 1, rejected: 0 })
    }))
})

describe("a rejection", () => {
  it.effect("says what to look at, and survives its Schema", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "delivery", limit: 2, queue: blocking(1) })
      const provider = yield* FakeDependency.make({ ignoresCancellation: true })
      const [first] = yield* startMany(3, bulkhead(provider.call))
      yield* Fiber.interrupt(first)
      const error = yield* Effect.flip(bulkhead(Effect.void))
      const message = `Bulkhead "delivery" is full: 2 of 2 active (1 abandoned by their callers), 1 of 1 queued.`
      assert.strictEqual(error.message, message)
      assert.include(Cause.pretty(Cause.fail(error)), message)
      assert.include(JSON.parse(JSON.stringify(error)), { _tag: "BulkheadError", message })
      assert.instanceOf(error, Bulkhead.BulkheadError)
      const json = Schema.fromJsonString(Bulkhead.BulkheadError)
      const copy = Schema.decodeSync(json)(Schema.encodeSync(json)(error))
      assert.isTrue(Rejection.from("delivery")(copy))
      assert.strictEqual(copy.message, message)
    }))
})
