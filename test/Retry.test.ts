import { assert, describe, it } from "@effect/vitest"
import { Cause, Clock, Duration, Effect, Fiber, Random, Schedule } from "effect"
import { Bulkhead, CircuitBreaker, Retry, Timeout } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { observed, resultOf, start, startMany, stateOf } from "./support.ts"

/** The times of the attempts that `retry` makes at work that always ends as `ending` does. */
const attemptTimes = Effect.fnUntraced(function*(retry: Retry.Retry, ending: Effect.Effect<unknown, unknown>) {
  const since = yield* Clock.currentTimeMillis
  const times: Array<number> = []
  yield* start(retry(Effect.flatMap(Clock.currentTimeMillis, (now) => (times.push(now - since), ending))))
  yield* TestClock.adjust("1 day")
  return times
})

const down = Effect.fail("down")

it.effect("`times` counts retries, caps a Schedule, and is 2 by default", () =>
  Effect.gen(function*() {
    const schedule = Schedule.exponential(100)
    assert.lengthOf(yield* attemptTimes(yield* Retry.make({ idempotent: true }), down), 3)
    assert.lengthOf(yield* attemptTimes(yield* Retry.make({ idempotent: true, times: 0 }), down), 1)
    assert.lengthOf(yield* attemptTimes(yield* Retry.make({ idempotent: true, schedule: Schedule.recurs(5) }), down), 6)
    assert.deepStrictEqual(yield* attemptTimes(yield* Retry.make({ idempotent: true, times: 3, schedule }), down), [
      0,
      100,
      300,
      700
    ])
  }))

it.effect("the caller gets the first success, or the last failure as it is", () =>
  Effect.gen(function*() {
    const retry = yield* Retry.make({ idempotent: true, schedule: Schedule.recurs(2) })
    let attempt = 0
    const work = Effect.suspend(() => ++attempt === 5 ? Effect.succeed("up") : Effect.fail(`down ${attempt}`))
    assert.strictEqual(yield* Effect.flip(retry(work)), "down 3")
    assert.strictEqual(yield* retry(work), "up")
  }))

it.effect("a rejection, a defect, an interruption and an error that `while` rejects are not retried", () =>
  Effect.gen(function*() {
    const retry = yield* Retry.make({ idempotent: true, while: (error) => error !== "final" })
    const full = yield* Bulkhead.make({ name: "db", limit: 0 })
    for (const ending of [full(Effect.void), Effect.die("bug"), Effect.interrupt, Effect.fail("final")]) {
      assert.deepStrictEqual(yield* attemptTimes(retry, ending), [0])
    }
  }))

it.effect("a charge that timed out runs once, unless it is idempotent", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make(10)
    const retry = yield* Retry.make({ idempotent: false })
    const [charge, lookup] = [yield* FakeDependency.make(), yield* FakeDependency.make()]
    yield* start(charge.call.pipe(timeout, retry))
    yield* start(lookup.call.pipe(timeout, retry.with({ idempotent: true })))
    yield* TestClock.adjust("1 minute")
    assert.deepStrictEqual([yield* charge.started, yield* lookup.started], [1, 3])
  }))

it.effect("nor is a timeout retried when it comes wrapped, or from a library of its own", () =>
  Effect.gen(function*() {
    const retry = yield* Retry.make({ idempotent: false })
    for (const cause of [new Cause.TimeoutError(), new DOMException("too slow", "TimeoutError")]) {
      assert.lengthOf(yield* attemptTimes(retry, Effect.fail(new Error("charge failed", { cause }))), 1)
    }
  }))

it.effect("when a retry is refused, the caller gets the failure of the attempt that ran", () =>
  Effect.gen(function*() {
    const breaker = yield* CircuitBreaker.make({ name: "db", minimumCalls: 1 })
    const retry = yield* Retry.make({ idempotent: true, schedule: Schedule.recurs(5) })
    assert.strictEqual(yield* resultOf(down.pipe(breaker, retry)), "down")
    assert.include(yield* breaker.stats, { rejected: 1 })
    assert.strictEqual(yield* resultOf(down.pipe(breaker, retry)), "Open")
  }))

it.effect("an error's retryAfter is waited for, and one past the cap ends the retries", () =>
  Effect.gen(function*() {
    const retry = yield* Retry.make({ idempotent: true, times: 1 })
    const busy = (retryAfter: unknown) => attemptTimes(retry, Effect.fail({ retryAfter }))
    assert.closeTo((yield* busy(Duration.seconds(10)))[1], 12_500, 2500)
    assert.closeTo((yield* busy("3 seconds"))[1], 3750, 750)
    assert.deepStrictEqual(yield* busy(10_001), [0])
    assert.isBelow((yield* busy("soon"))[1], 100)
  }))

it.effect("over 5,000 attempts every delay is within its cap, and they spread over all of it", () =>
  Effect.gen(function*() {
    const times = yield* attemptTimes(yield* Retry.make({ idempotent: true, times: 4999, budget: false }), down)
    const delays = times.slice(1).map((time, i) => time - times[i])
    assert.lengthOf(times, 5000)
    assert.isTrue(delays.every((delay, i) => delay >= 0 && delay <= Math.min(10_000, 100 * 2 ** i)))
    assert.closeTo(delays.slice(-1000).reduce((sum, delay) => sum + delay) / 1000, 5000, 400)
    assert.isBelow(Math.min(...delays.slice(-1000)), 500)
  }).pipe(Random.withSeed(1)))

describe("the budget", () => {
  const retriesOf = Effect.fnUntraced(function*(retry: Retry.Retry, calls: number) {
    let attempts = 0
    const callers = yield* startMany(calls, retry(Effect.delay(Effect.failSync(() => attempts++), 1)))
    yield* TestClock.adjust(1000)
    yield* Fiber.awaitAll(callers)
    return attempts - calls
  })
  const schedule = Schedule.spaced(1)

  it.effect("1,000 calls that fail together get 200 retries, and it fills again", () =>
    observed(({ events }) =>
      Effect.gen(function*() {
        const retry = yield* Retry.make({ idempotent: true, times: 3, schedule })
        assert.strictEqual(yield* retriesOf(retry, 1000), 200)
        yield* TestClock.adjust(8999)
        assert.strictEqual(yield* retriesOf(retry, 1), 0)
        yield* TestClock.adjust(1)
        assert.strictEqual(yield* retriesOf(retry, 1), 3)
        assert.deepInclude(yield* events, { _tag: "BudgetExhausted", compartment: "unnamed" })
      })
    ))

  it.effect("allows 100 however few the calls, and one call all of its `times`", () =>
    Effect.gen(function*() {
      assert.strictEqual(yield* retriesOf(yield* Retry.make({ idempotent: true, times: 3, schedule }), 50), 100)
      assert.strictEqual(yield* retriesOf(yield* Retry.make({ idempotent: true, times: 150, schedule }), 1), 150)
      assert.strictEqual(
        yield* retriesOf(yield* Retry.make({ idempotent: true, times: 3, schedule, budget: false }), 50),
        150
      )
    }))
})

it.effect("no permit is held during backoff", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
    const caller = yield* start(
      down.pipe(bulkhead, yield* Retry.make({ idempotent: true, schedule: Schedule.spaced(10) }))
    )
    assert.strictEqual(stateOf(caller), "pending")
    assert.include(yield* bulkhead.stats, { active: 0, admitted: 1 })
  }))
