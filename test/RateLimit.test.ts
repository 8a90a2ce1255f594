import { assert, it } from "@effect/vitest"
import { Clock, Duration, Effect, Exit, Fiber, Scope } from "effect"
import { Dependency, RateLimit, Timeout } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { resultOf, start, startMany, stateOf } from "./support.ts"

const make = (settings: Partial<RateLimit.Settings>) =>
  RateLimit.make({ name: "maps", limit: 2, window: "1 second", ...settings })

const queue = { size: 20, maxWait: "1 minute" } as const

it.effect("with no queue, a call without a turn is refused and told when to come back", () =>
  Effect.gen(function*() {
    const rateLimit = yield* make({})
    yield* Effect.replicateEffect(rateLimit(Effect.void), 2)
    yield* TestClock.adjust(100)
    const error = yield* Effect.flip(rateLimit(Effect.void))
    assert.deepStrictEqual(error.retryAfter, Duration.millis(900))
    assert.strictEqual(error.message, `Rate limit "maps" of 2 calls per 1s is used up. The next turn is in 900ms.`)
    yield* TestClock.adjust(900)
    assert.strictEqual(yield* resultOf(rateLimit(Effect.void)), "ok")
    assert.include(yield* rateLimit.stats, { admitted: 3, rejected: 1 })
  }))

it.effect.each(
  [
    { algorithm: "sliding-window", times: [0, 0, 1000, 1000, 2000] },
    { algorithm: "token-bucket", times: [0, 0, 500, 1000, 1500] },
    { algorithm: "fixed-window", times: [0, 0, 1000, 1000, 2000] }
  ] as const
)("waiters get their turns in order: $algorithm", ({ algorithm, times }) =>
  Effect.gen(function*() {
    const callers = yield* startMany(5, (yield* make({ algorithm, queue }))(Clock.currentTimeMillis))
    yield* TestClock.adjust("2 seconds")
    assert.deepStrictEqual(yield* Fiber.joinAll(callers), [...times])
  }))

it.effect.each([{ size: 2, maxWait: "Infinity" }, { size: 20, maxWait: "1 second" }] as const)(
  "a caller is refused at once when the queue %o cannot serve it",
  (queue) =>
    Effect.gen(function*() {
      const callers = yield* startMany(5, (yield* make({ queue }))(Effect.void))
      assert.deepStrictEqual(callers.map(stateOf), ["ok", "ok", "pending", "pending", "Exceeded"])
      yield* TestClock.adjust("1 second")
      assert.deepStrictEqual(callers.map(stateOf), ["ok", "ok", "ok", "ok", "Exceeded"])
    })
)

it.effect("a caller whose deadline comes before its turn is refused at once", () =>
  Effect.gen(function*() {
    const call = Effect.void.pipe(yield* make({ queue }), yield* Timeout.make(400))
    assert.deepStrictEqual((yield* startMany(3, call)).map(stateOf), ["ok", "ok", "Exceeded"])
  }))

it.effect("ten cancelled waiters do not delay an eleventh", () =>
  Effect.gen(function*() {
    const call = (yield* make({ limit: 1, queue }))(Clock.currentTimeMillis)
    yield* call
    const cancelled = yield* startMany(10, call)
    const eleventh = yield* start(call)
    yield* Fiber.interruptAll(cancelled)
    yield* TestClock.adjust("1 second")
    assert.strictEqual(yield* Fiber.join(eleventh), 1000)
  }))

it.effect("closing refuses every waiter", () =>
  Effect.gen(function*() {
    const scope = yield* Scope.make()
    const call = (yield* Scope.provide(make({ limit: 1, queue }), scope))(Effect.void)
    const callers = yield* startMany(3, call)
    yield* Scope.close(scope, Exit.void)
    yield* Fiber.awaitAll(callers)
    assert.deepStrictEqual([...callers.map(stateOf), yield* resultOf(call)], ["ok", "Closed", "Closed", "Closed"])
  }))

class Maps extends Dependency.Service<Maps>()("maps", {
  timeout: 100,
  rateLimit: { limit: 1, window: "1 second", queue: { size: 2, maxWait: "1 minute" } },
  breaker: { slowCall: { duration: 50, rate: 1 } }
}) {}

it.effect("in a Dependency, waiting for a turn spends no timeout and is not slowness", () =>
  Effect.gen(function*() {
    const callers = yield* startMany(4, Maps.protect(Effect.sleep(10)))
    yield* TestClock.adjust("3 seconds")
    assert.deepStrictEqual(callers.map(stateOf), ["ok", "ok", "ok", "Exceeded"])
    assert.isTrue(Maps.refused(yield* Effect.flip(Fiber.join(callers[3]))))
    assert.include(yield* (yield* Maps).breaker.stats, { calls: 3, slowCalls: 0 })
  }).pipe(Effect.provide(Maps.layer)))
