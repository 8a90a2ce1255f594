import { assert, it } from "@effect/vitest"
import { Clock, Effect, Fiber } from "effect"
import { Dependency } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { resultOf, start, stateOf } from "../support.ts"

// Four permits and calls of 100 ms: 40 a second. A full queue adds 2.5 seconds.
const bulkhead = { limit: 4, queue: { size: 100, maxWait: "1 minute" } } as const
class Shedding extends Dependency.Service<Shedding>()("shedding", { bulkhead, shed: {} }) {}
class Plain extends Dependency.Service<Plain>()("plain", { bulkhead }) {}

type Options = Dependency.CallOptions<typeof Plain.options> & Dependency.CallTimes
interface Call {
  readonly at: number
  readonly options: Options
  result?: string
  millis?: number
}

const traffic = (
  service: { with: (options: any) => (work: Effect.Effect<void>) => Effect.Effect<void, unknown, any> }
) => {
  const calls: Array<Call> = []
  const started: Array<Call> = []
  const send = Effect.fnUntraced(function*(options: Options = {}) {
    const call: Call = { at: yield* Clock.currentTimeMillis, options }
    calls.push(call)
    const work = Effect.andThen(Effect.sync(() => started.push(call)), Effect.sleep(100))
    return yield* start(Effect.gen(function*() {
      call.result = yield* resultOf(service.with(options)(work) as Effect.Effect<void, unknown>)
      call.millis = (yield* Clock.currentTimeMillis) - call.at
      return call
    }))
  })
  const steady = (perSecond: number, seconds: number, options: (index: number) => Options = () => ({})) =>
    Effect.forEach(
      Array.from({ length: perSecond * seconds }),
      (_, index) => Effect.andThen(send(options(index)), TestClock.adjust(1000 / perSecond))
    )
  const burst = (count: number, options?: Options) => Effect.replicateEffect(send(options), count)
  const since = (millis: number) => calls.filter(({ at, result }) => at >= millis && result !== undefined)
  return { calls, started, send, steady, burst, since }
}

const served = (calls: Array<Call>) => calls.filter(({ result }) => result === "ok")
const slowest = (calls: Array<Call>) => Math.max(...served(calls).map(({ millis }) => millis!))
const resultsOf = (calls: Array<Call>) => [...new Set(calls.map(({ result }) => result!))].sort()

it.effect.each([50, 80, 200])(
  "at %i calls a second a standing queue is cut short, and serves no fewer",
  (rate) =>
    Effect.gen(function*() {
      const { since, steady } = traffic(yield* Shedding)
      yield* steady(rate, 8)
      yield* TestClock.adjust("1 second")
      assert.isAtMost(slowest(since(5000)), 250)
      assert.isAtLeast(served(since(5000)).length, 118)
      assert.deepStrictEqual(resultsOf(since(5000)), ["Backlog", "ok"])
    }).pipe(Effect.provide(Shedding.layer))
)

it.effect("without shed, a queue keeps its whole length and ignores how near a deadline is", () =>
  Effect.gen(function*() {
    const { burst, send, since, steady } = traffic(yield* Plain)
    yield* steady(80, 6)
    yield* TestClock.adjust("3 seconds")
    assert.isAtLeast(slowest(since(5000)), 2500)
    assert.deepStrictEqual(resultsOf(since(0)), ["Full", "ok"])
    yield* burst(50)
    assert.strictEqual(stateOf(yield* send({ deadline: 200 })), "pending")
  }).pipe(Effect.provide(Plain.layer)))

it.effect("a burst is absorbed in order, beside steady traffic and right after an overload", () =>
  Effect.gen(function*() {
    const { burst, calls, started, steady } = traffic(yield* Shedding)
    yield* steady(100, 4)
    yield* steady(25, 1)
    calls.length = started.length = 0
    yield* burst(90)
    yield* steady(25, 8)
    yield* TestClock.adjust("1 second")
    assert.deepStrictEqual(resultsOf(calls), ["ok"])
    assert.deepStrictEqual(started.filter((call) => calls.includes(call)), calls)
  }).pipe(Effect.provide(Shedding.layer)))

it.effect.each([{ priority: "high" }, { key: "quiet" }] as const)(
  "a short queue keeps room for %o",
  (quiet) =>
    Effect.gen(function*() {
      const { since, steady } = traffic(yield* Shedding)
      yield* steady(200, 5, (index) => index % 20 === 0 ? quiet : { key: "flood" })
      const calls = since(0).filter(({ options }) => options === quiet)
      assert.deepStrictEqual(resultsOf(calls), ["ok"])
      assert.isAtMost(slowest(calls), 250)
    }).pipe(Effect.provide(Shedding.layer))
)

it.effect("a call whose deadline cannot cover the wait and the work is refused at once, and no other", () =>
  Effect.gen(function*() {
    const { burst, send, steady } = traffic(yield* Shedding)
    yield* steady(10, 1)
    yield* burst(44, { key: "batch" })
    const fibers = [
      yield* send({ key: "batch", deadline: 1000 }),
      yield* send({ key: "batch", deadline: 1300 }),
      yield* send({ key: "other", deadline: 400 }),
      yield* send({ priority: "high", deadline: 250 })
    ]
    yield* TestClock.adjust("2 seconds")
    const calls = yield* Fiber.joinAll(fibers)
    assert.deepStrictEqual(calls.map(({ result }) => result), ["DeadlineTooNear", "ok", "ok", "ok"])
    assert.strictEqual(calls[0].millis, 0)
  }).pipe(Effect.provide(Shedding.layer)))

it.effect("a waiter that was overtaken until it cannot end in time leaves its permit to the next", () =>
  Effect.gen(function*() {
    const { burst, send, started, steady } = traffic(yield* Shedding)
    yield* steady(10, 1)
    yield* burst(4)
    const overtaken = yield* send({ deadline: 250 })
    yield* burst(4, { priority: "high" })
    yield* burst(8)
    yield* TestClock.adjust("1 second")
    const call = yield* Fiber.join(overtaken)
    assert.strictEqual(call.result, "DeadlineTooNear")
    assert.notInclude(started, call)
  }).pipe(Effect.provide(Shedding.layer)))

it.effect("a free permit is given however near the deadline, so that a slow spell is forgotten", () =>
  Effect.gen(function*() {
    const { steady } = traffic(yield* Shedding)
    yield* steady(10, 1)
    assert.strictEqual(yield* resultOf(Shedding.with({ deadline: 10 })(Effect.void)), "ok")
  }).pipe(Effect.provide(Shedding.layer)))

it.effect("a burst is absorbed when nothing at all has come since an overload", () =>
  Effect.gen(function*() {
    const { burst, calls, steady } = traffic(yield* Shedding)
    yield* steady(100, 4)
    yield* TestClock.adjust("2 seconds")
    calls.length = 0
    yield* burst(90)
    yield* TestClock.adjust("3 seconds")
    assert.deepStrictEqual(resultsOf(calls), ["ok"])
  }).pipe(Effect.provide(Shedding.layer)))
