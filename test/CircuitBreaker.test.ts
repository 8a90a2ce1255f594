import { assert, describe, it } from "@effect/vitest"
import { Duration, Effect, Exit, Fiber, Random, Schedule, Scope, Stream } from "effect"
import { Bulkhead, CircuitBreaker } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { resultOf, start, startMany, stateOf } from "./support.ts"

const make = (settings: CircuitBreaker.Settings = {}) =>
  CircuitBreaker.make({ name: "db", minimumCalls: 1, openFor: 1000, probes: 1, ...settings })

const fail = (breaker: CircuitBreaker.CircuitBreaker) => Effect.ignore(breaker(Effect.fail("down")))

const halfOpen = (settings?: CircuitBreaker.Settings) =>
  make(settings).pipe(Effect.tap(fail), Effect.tap(TestClock.adjust(1000)))

it.effect("by default it opens at 10 failures in 20 calls, for 30 seconds, and closes after 3 probes", () =>
  Effect.gen(function*() {
    const breaker = yield* CircuitBreaker.make({ name: "db" })
    yield* Effect.replicateEffect(fail(breaker), 10)
    yield* Effect.replicateEffect(breaker(Effect.void), 9)
    assert.strictEqual(yield* breaker.state, "Closed")
    yield* breaker(Effect.void)
    yield* TestClock.adjust("10 seconds")
    const error = yield* Effect.flip(breaker(Effect.void))
    assert.deepStrictEqual(error.retryAfter, Duration.seconds(20))
    assert.strictEqual(
      error.message,
      `Circuit breaker "db" is open: of 20 calls, 10 failed and 0 were slow. It probes again in 20s.`
    )
    yield* TestClock.adjust("20 seconds")
    yield* Effect.replicateEffect(breaker(Effect.void), 2)
    assert.strictEqual(yield* breaker.state, "HalfOpen")
    yield* breaker(Effect.void)
    assert.include(yield* breaker.stats, { state: "Closed", calls: 0 })
  }))

it.effect("calls while it is open move only the count of rejections", () =>
  Effect.gen(function*() {
    const breaker = yield* Effect.tap(make(), fail)
    const before = yield* breaker.stats
    yield* Effect.replicateEffect(fail(breaker), 50)
    assert.deepStrictEqual(yield* breaker.stats, { ...before, rejected: 50 })
  }))

it.effect("defects are failures, what isFailure rejects is a success, and rejections and interruptions are neither", () =>
  Effect.gen(function*() {
    const breaker = yield* make({ minimumCalls: 9, isFailure: (error) => error !== "no such row" })
    const full = yield* Bulkhead.make({ name: "db", limit: 0 })
    for (const work of [Effect.die("bug"), Effect.fail("no such row"), full(Effect.void), Effect.interrupt]) {
      yield* Effect.exit(breaker<void, unknown, never>(work))
    }
    assert.include(yield* breaker.stats, { calls: 2, failures: 1 })
  }))

describe("half-open", () => {
  it.effect("of 100 callers, exactly as many start as there are probes", () =>
    Effect.gen(function*() {
      const breaker = yield* halfOpen({ probes: 3 })
      const db = yield* FakeDependency.make()
      const callers = yield* startMany(100, breaker(db.call))
      yield* db.finish
      assert.strictEqual(yield* resultOf(breaker(db.call)), "HalfOpen")
      assert.strictEqual(yield* db.started, 3)
      assert.lengthOf(callers.filter((caller) => stateOf(caller) === "HalfOpen"), 97)
    }))

  it.effect.each(["finish", "fail", "cancel"] as const)(
    "an older call cannot decide or free a slot: %s",
    (ending) =>
      Effect.gen(function*() {
        const breaker = yield* make()
        const db = yield* FakeDependency.make()
        const older = yield* start(breaker(db.call))
        yield* fail(breaker)
        yield* TestClock.adjust(1000)
        yield* start(breaker(db.call))
        yield* ending === "cancel" ? Fiber.interrupt(older) : db[ending]
        assert.strictEqual(yield* resultOf(breaker(Effect.void)), "HalfOpen")
        yield* db.finish
        assert.strictEqual(yield* breaker.state, "Closed")
      })
  )

  it.effect("a probe that is cancelled, or refused by the bulkhead, lets another in", () =>
    Effect.gen(function*() {
      const breaker = yield* halfOpen()
      const full = yield* Bulkhead.make({ name: "db", limit: 0 })
      yield* Effect.flatMap(start(breaker(Effect.never)), Fiber.interrupt)
      assert.strictEqual(yield* resultOf(breaker(full(Effect.void))), "Full")
      assert.strictEqual(yield* resultOf(breaker(Effect.void)), "ok")
    }))

  it.effect("a probe that hangs lets one more in after openFor, and still counts when it reports", () =>
    Effect.gen(function*() {
      const breaker = yield* halfOpen()
      const db = yield* FakeDependency.make()
      yield* start(breaker(db.call))
      yield* TestClock.adjust(999)
      assert.strictEqual(yield* resultOf(breaker(db.call)), "HalfOpen")
      yield* TestClock.adjust(1)
      yield* startMany(5, breaker(db.call))
      assert.strictEqual(yield* db.started, 2)
      yield* db.fail
      assert.strictEqual(yield* breaker.state, "Open")
    }))

  it.effect("an isFailure that throws does not lose the probe", () =>
    Effect.gen(function*() {
      const breaker = yield* halfOpen({ isFailure: (error) => error === "down" || JSON.parse("") })
      assert.strictEqual(yield* resultOf(breaker(Effect.fail("odd"))), "died")
      assert.strictEqual(yield* breaker.state, "Open")
    }))
})

describe("slow calls", () => {
  const slowCall = { duration: 100, rate: 1 }

  it.effect("slow means strictly longer, and an interrupted call counts once it is slow", () =>
    Effect.gen(function*() {
      const breaker = yield* make({ slowCall, minimumCalls: 9 })
      for (const millis of [100, 101]) {
        yield* start(breaker(Effect.sleep(millis)))
        yield* start(Effect.timeout(breaker(Effect.never), millis))
      }
      yield* TestClock.adjust(101)
      assert.include(yield* breaker.stats, { calls: 3, slowCalls: 2, failures: 0 })
    }))

  it.effect("time spent waiting for admission is not slowness", () =>
    Effect.gen(function*() {
      const breaker = yield* make({ slowCall })
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 9, maxWait: "Infinity" } })
      const call = Effect.sleep(100).pipe(bulkhead, breaker)
      yield* startMany(5, call)
      yield* start(Effect.timeout(call, 300))
      yield* TestClock.adjust(500)
      assert.include(yield* breaker.stats, { calls: 5, slowCalls: 0 })
    }))
})

it.effect.each([{ calls: 7 }, { duration: 20_000 }])(
  "a window of %o equals a recount, however often it wraps and wherever the wall clock is set",
  (window) =>
    Effect.gen(function*() {
      const breaker = yield* make({ window, failureRate: 1, minimumCalls: 1000 })
      const history: Array<{ at: number; failed: boolean }> = []
      let at = 0
      for (let i = 0; i < 400; i++) {
        const gap = 1000 * (i % 97 === 0 ? 50 : yield* Random.nextIntBetween(0, 3))
        yield* TestClock.adjust(gap)
        if (i % 50 === 0) yield* TestClock.setTime(0)
        const failed = i % 5 !== 0 && (yield* Random.nextBoolean)
        history.push({ at: at += gap, failed })
        yield* failed ? fail(breaker) : breaker(Effect.void)
        const recent = window.calls ? history.slice(-window.calls) : history.filter((call) => call.at > at - 20_000)
        assert.include(yield* breaker.stats, { calls: recent.length, failures: recent.filter((c) => c.failed).length })
      }
    }).pipe(Random.withSeed(1))
)

it.effect("a Schedule lengthens each opening in a row, keeps its last delay, and starts again after closing", () =>
  Effect.gen(function*() {
    const breaker = yield* make({ openFor: Schedule.upTo(Schedule.exponential(1000), { times: 3 }) })
    const opening = Effect.gen(function*() {
      yield* fail(breaker)
      const { retryAfter } = yield* Effect.flip(breaker(Effect.void))
      yield* TestClock.adjust(retryAfter!)
      return Duration.toMillis(retryAfter!)
    })
    assert.deepStrictEqual(yield* Effect.replicateEffect(opening, 4), [1000, 2000, 4000, 4000])
    yield* breaker(Effect.void)
    assert.strictEqual(yield* opening, 1000)
  }))

it.effect("forceOpen lasts until reset, and the Stream of changes has each state and ends with the Scope", () =>
  Effect.gen(function*() {
    const scope = yield* Scope.make()
    const breaker = yield* Scope.provide(make(), scope)
    const changes = yield* start(Stream.runCollect(breaker.changes))
    yield* breaker.forceOpen
    yield* TestClock.adjust("1 hour")
    assert.strictEqual(yield* resultOf(breaker(Effect.void)), "ForcedOpen")
    yield* breaker.reset
    yield* fail(breaker)
    yield* TestClock.adjust(1000)
    yield* breaker(Effect.void)
    yield* Scope.close(scope, Exit.void)
    assert.deepStrictEqual(yield* Fiber.join(changes), ["ForcedOpen", "Closed", "Open", "HalfOpen", "Closed"])
  }))
