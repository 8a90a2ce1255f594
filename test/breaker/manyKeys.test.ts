import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber, Metric } from "effect"
import { Dependency, Execution, Status } from "effect-bulkhead"
import { PrometheusMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { heapUsed, observed, resultOf, start } from "../support.ts"
import { all, callEach, down, makeBreaker, none, range, repeated, seeded } from "./support.ts"

const KEYS = 10_000
const keys = range(KEYS)
const isDead = (key: number) => key % 3 === 0
const dead = keys.filter(isDead)
const healthy = keys.filter((key) => !isDead(key))

describe("with 10,000 keys, a third of them dead", () => {
  const pick = (among: Array<number>, at: number) => among[Math.floor(at * among.length)]
  const shapes: Record<string, (random: () => number) => number> = {
    "all call alike": (random) => pick(keys, random()),
    "a few make most calls": (random) => Math.floor(KEYS ** random()) - 1,
    "dead keys call ten times as often": (random) => pick(random() < 5 / 6 ? dead : healthy, random())
  }

  it.effect.each(Object.keys(shapes))("no call to a healthy key is refused when %s", (shape) =>
    Effect.gen(function*() {
      const random = seeded(1)
      const breaker = yield* makeBreaker()
      const seen = yield* callEach(breaker, range(20_000).map(() => shapes[shape](random)), isDead)
      assert.include(seen, { healthyRefused: 0 })
      assert.include(yield* breaker.stats, { opened: 0 })
    }))

  it.effect.each([[1, 100], [100, 1]])(
    "nor when all call at once, and failures take %i ms and successes %i",
    ([failing, succeeding]) =>
      Effect.gen(function*() {
        const breaker = yield* makeBreaker()
        const ends = [failing, succeeding].map((millis) => start(Effect.sleep(millis)))
        const [failed, succeeded] = (yield* Effect.all(ends)).map(Fiber.join)
        for (const key of range(1500)) {
          yield* start(Execution.with({ key })(breaker(isDead(key) ? Effect.andThen(failed, down) : succeeded)))
        }
        yield* TestClock.adjust(100)
        assert.include(yield* breaker.stats, { opened: 0, calls: 100 })
      })
  )

  it.effect("nor when the dead ones call first, once the keys are known", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      assert.include(yield* callEach(breaker, [...keys, ...dead, ...healthy], isDead), { healthyRefused: 0 })
    }))

  it.effect("nor when dead keys that are new call first, and open the dependency's circuit", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      assert.include(yield* callEach(breaker, [...healthy, ...dead, ...healthy], isDead), { healthyRefused: 0 })
      assert.include(yield* breaker.stats, { opened: 1, state: "Closed" })
    }))

  it.effect("if nothing has called but the dead ones, which looks like an outage, it soon finds out", () =>
    Effect.gen(function*() {
      const { healthyRefused } = yield* callEach(yield* makeBreaker(), [...dead, ...healthy], isDead)
      assert.isBelow(healthyRefused, healthy.length / 10)
    }))

  it.effect("the series stay as they are, the status names the worst, and logs and events stay few", () =>
    observed(({ events, logs }) =>
      Effect.gen(function*() {
        const breaker = yield* makeBreaker({ minimumCalls: 1, probes: 1 })
        const series = (yield* Metric.snapshot).length
        yield* callEach(breaker, keys.toReversed().slice(1), isDead)
        yield* callEach(breaker, [3, 6, 9, 12, 15, 18].flatMap((key) => repeated(key, key)), isDead)
        assert.lengthOf(yield* Metric.snapshot, series)
        assert.include(yield* PrometheusMetrics.format(), `breaker_circuits{compartment="hooks",state="Open"} 3333`)
        const [{ breaker: stats, problems }] = (yield* Status.snapshot).compartments
        assert.deepStrictEqual(stats!.circuits!.worst.map(({ key }) => key), ["18", "15", "12", "9", "6"])
        assert.deepStrictEqual(problems, ["circuits of keys or partitions that are not closed: 3333"])

        const before = (yield* events).length
        yield* TestClock.adjust("30 seconds")
        assert.include(yield* callEach(breaker, range(3000), (key) => isDead(key) && key !== 3), { failed: 999 })
        assert.deepStrictEqual((yield* events).slice(before), [
          { _tag: "CircuitChanged", compartment: "hooks", key: "3", from: "HalfOpen", to: "Closed" }
        ])
        assert.deepStrictEqual(logs, [
          `Warn Circuit breaker "hooks" for one key opened for 30s: of 1 calls, 1 failed and 0 were slow. ` +
          "Circuits of keys and partitions not closed: 1"
        ])
      })
    ))
})

it.effect("memory is bounded, at under 1,000 bytes for each key that is kept", () =>
  Effect.gen(function*() {
    const breaker = yield* makeBreaker()
    const before = heapUsed()
    for (let key = 0; key < 100_000; key++) yield* Execution.with({ key: `tenant-${key}` })(breaker(Effect.void))
    assert.isBelow(heapUsed() - before, 20_000 * 1000)
    assert.include((yield* breaker.stats).circuits, { closed: 20_000 })
  }))

describe("a dependency that is down for everyone", () => {
  it.effect("opens after 20 calls though each key calls only once, and then lets few through", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      yield* callEach(breaker, range(20), all)
      assert.strictEqual(yield* breaker.state, "Open")
      assert.include(yield* callEach(breaker, range(KEYS, 20), all), { failed: 19 })
    }))

  it.effect.each([["the same", 0], ["new", KEYS]] as const)(
    "opens after a healthy time, for %s keys",
    ([, from]) =>
      Effect.gen(function*() {
        const breaker = yield* makeBreaker()
        yield* callEach(breaker, range(3000), isDead)
        assert.isBelow((yield* callEach(breaker, range(3000, from), all)).failed, 120)
        assert.strictEqual(yield* breaker.state, "Open")
      })
  )

  it.effect("opens when it hangs, and its full bulkhead refuses most calls", () => {
    class Api extends Dependency.Service<Api>()("api", { timeout: 100, bulkhead: { limit: 4 }, breaker: {} }) {}
    return Effect.gen(function*() {
      for (const key of range(300)) {
        yield* start(Api.with({ key })(Effect.never))
        yield* TestClock.adjust(2)
      }
      assert.strictEqual(yield* (yield* Api).breaker.state, "Open")
    }).pipe(Effect.provide(Api.layer))
  })

  it.effect("opens when its failures come out of order", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      const random = seeded(1)
      for (const key of range(400)) {
        yield* start(Execution.with({ key })(breaker(Effect.delay(down, 100 * random()))))
        yield* TestClock.adjust(1)
      }
      assert.strictEqual(yield* breaker.state, "Open")
    }))

  it.effect("opens when most calls of every key fail", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      const random = seeded(1)
      const { failed } = yield* callEach(breaker, repeated(10, ...range(200)), () => random() < 0.7)
      assert.include(yield* breaker.stats, { state: "Open", opened: 1 })
      assert.isBelow(failed, 500)
    }))

  it.effect("opens when most calls fail and each key calls only once", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      yield* callEach(breaker, range(1100), (key) => key % 5 !== 0)
      assert.include(yield* breaker.stats, { state: "Open", opened: 1 })
    }))

  const halfOpen = Effect.fnUntraced(function*(calls: Array<number>) {
    const breaker = yield* makeBreaker()
    yield* callEach(breaker, calls, all)
    yield* TestClock.adjust("30 seconds")
    assert.strictEqual(yield* breaker.state, "HalfOpen")
    return breaker
  })

  it.effect.each([[4, 4], [100, 20]])(
    "with %i keys, opens again once %i have failed a probe",
    ([count, probes]) =>
      Effect.gen(function*() {
        const calls = repeated(100 / count, ...range(count))
        const breaker = yield* halfOpen(calls)
        assert.include(yield* callEach(breaker, calls.slice(0, 50), all), { failed: probes })
        assert.strictEqual(yield* breaker.state, "Open")
      })
  )

  it.effect("recovers for the healthy keys, though dead ones come first and often", () =>
    Effect.gen(function*() {
      const breaker = yield* halfOpen(range(100))
      const seen = yield* callEach(breaker, [...repeated(30, ...dead.slice(0, 10)), ...range(100)], isDead)
      assert.include(seen, { healthyRefused: 0 })
      assert.strictEqual(yield* breaker.state, "Closed")
    }))

  it.effect("has no more probes at once than it was given, and a key that hangs takes only one", () =>
    Effect.gen(function*() {
      const breaker = yield* halfOpen(range(100))
      const hang = (key: number) => start(Execution.with({ key })(breaker(Effect.never)))
      const [first] = yield* Effect.forEach([0, 0, 0, 1, 2], hang)
      assert.include(yield* breaker.stats, { rejected: 79 + 2 })
      assert.strictEqual(yield* resultOf(breaker(Effect.void)), "HalfOpen")
      yield* Fiber.interrupt(first)
      assert.include(yield* callEach(breaker, [0, 5], none), { ok: 2 })
    }))
})
