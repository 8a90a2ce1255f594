import { assert, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Schedule } from "effect"
import { Bulkhead, Dependency, Hedge, Status } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { observed, resultOf, start, startMany, stateOf } from "./support.ts"

/** Work whose attempts go as given, in turn. */
const inTurn = <A, E>(...attempts: Array<Effect.Effect<A, E>>) => Effect.suspend(() => attempts.shift()!)
const answer = (value: string, after: number) => Effect.delay(Effect.succeed(value), after)
const failure = (error: string, after: number) => Effect.delay(Effect.fail(error), after)

const finish = Effect.fnUntraced(function*<R>(call: Effect.Effect<string, unknown, R>) {
  const since = yield* Clock.currentTimeMillis
  const caller = yield* start(Effect.zip(Effect.catch(call, Effect.succeed), Clock.currentTimeMillis))
  yield* TestClock.adjust("1 second")
  const [result, at] = yield* Fiber.join(caller)
  return `${String(result)} at ${at - since}`
})

it.effect.each<[string, Array<Effect.Effect<string, string>>]>([
  ["first at 50", [answer("first", 50)]],
  ["first failed at 50", [failure("first failed", 50)]],
  ["hedge at 110", [answer("first", 500), answer("hedge", 10)]],
  ["first at 150", [answer("first", 150), answer("hedge", 100)]],
  ["first at 500", [answer("first", 500), failure("hedge failed", 10)]],
  ["hedge at 200", [failure("first failed", 150), answer("hedge", 100)]],
  ["first failed at 200", [failure("first failed", 150), failure("hedge failed", 100)]],
  ["first failed at 500", [failure("first failed", 500), failure("hedge failed", 10)]],
  ["hedge at 140", [Effect.ensuring(Effect.never, Effect.sleep(30)), answer("hedge", 10)]]
])("with a delay of 100, the caller gets: %s", ([expected, attempts]) =>
  Effect.gen(function*() {
    const hedge = yield* Hedge.make({ delay: 100 })
    assert.strictEqual(yield* finish(hedge(inTurn(...attempts))), expected)
  }))

it.effect("`times` hedges follow one another, and all end with their caller", () =>
  Effect.gen(function*() {
    const provider = yield* FakeDependency.make()
    const caller = yield* start((yield* Hedge.make({ delay: 100, times: 2 }))(provider.call))
    yield* TestClock.adjust(199)
    assert.strictEqual(yield* provider.running, 2)
    yield* TestClock.adjust("1 minute")
    yield* Fiber.interrupt(caller)
    assert.deepStrictEqual([yield* provider.started, yield* provider.running], [3, 0])
  }))

it.effect("with an empty budget there is no hedge, and the first attempt's result stands", () =>
  Effect.gen(function*() {
    const hedge = yield* Hedge.make({ delay: 100, budget: { minimum: 1 } })
    const call = () => finish(hedge(inTurn(answer("first", 500), answer("hedge", 0))))
    assert.deepStrictEqual([yield* call(), yield* call()], ["hedge at 100", "first at 500"])
  }))

it.effect("a hedge never queues, costs no budget when it is refused, and is not counted as a rejection", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 5, maxWait: "Infinity" } })
    const hedge = yield* Hedge.make({ delay: 100, budget: { minimum: 1 } })
    const call = () => finish(inTurn(answer("first", 500), answer("hedge", 0)).pipe(bulkhead, hedge))
    assert.strictEqual(yield* call(), "first at 500")
    assert.include(yield* bulkhead.stats, { admitted: 1, rejected: 0 })
    yield* bulkhead.resize(2)
    assert.strictEqual(yield* call(), "hedge at 100")
  }))

it.effect("the loser keeps its permit until it ends", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2 })
    const loser = yield* FakeDependency.make({ ignoresCancellation: true })
    const work = inTurn(Effect.as(loser.call, "first"), answer("hedge", 0))
    assert.strictEqual(yield* finish(work.pipe(bulkhead, yield* Hedge.make({ delay: 100 }))), "hedge at 100")
    assert.include(yield* bulkhead.stats, { active: 1, abandoned: 1 })
    yield* loser.finish
    assert.include(yield* bulkhead.stats, { active: 0 })
  }))

it.effect("a percentile hedges nothing until it has measured, and then follows the latencies", () =>
  Effect.gen(function*() {
    const hedge = yield* Hedge.make({ percentile: 90 })
    yield* Effect.forEach(Array.from({ length: 100 }), (_, i) => start(hedge(inTurn(Effect.sleep(i + 1)))))
    yield* TestClock.adjust(100)
    assert.strictEqual(yield* finish(hedge(inTurn(answer("first", 500), answer("hedge", 0)))), "hedge at 90")
  }))

class Search extends Dependency.Service<Search>()("search", {
  bulkhead: { limit: 100 },
  hedge: { delay: 100 },
  retry: { times: 1, schedule: Schedule.spaced(1), budget: { minimum: 3 } }
}) {}

it.effect("a Dependency hedges only idempotent calls, on the budget of its retries", () =>
  observed(() =>
    Effect.gen(function*() {
      const provider = yield* FakeDependency.make()
      yield* start(Search.protect(provider.call))
      yield* TestClock.adjust(100)
      assert.strictEqual(yield* provider.started, 1)
      const callers = yield* startMany(5, Search.with({ idempotent: true })(provider.call))
      yield* TestClock.adjust(100)
      assert.strictEqual(yield* provider.started, 1 + 5 + 3)
      assert.strictEqual(yield* resultOf(Search.protect(Effect.fail("not retried"))), "not retried")
      yield* provider.finishAll
      assert.deepStrictEqual(callers.map(stateOf), Array(5).fill("ok"))
      assert.deepStrictEqual((yield* Status.snapshot).compartments[0].hedge, { sent: 3, won: 0 })
    }).pipe(Effect.provide(Search.layer))
  ))
