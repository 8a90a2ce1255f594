import { assert, describe, it } from "@effect/vitest"
import { Effect, Latch } from "effect"
import { CircuitBreaker, Dependency, Execution } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { observed, resultOf, startMany } from "../support.ts"
import { compartment } from "./support.ts"

class Api extends Dependency.Service<Api>()("api", { breaker: { minimumCalls: 100 } }) {}

const live = <A, E>(test: Effect.Effect<A, E, Api>) => observed(() => Effect.provide(test, Api.layer))

const down = Effect.fail("down")
const calls = (count: number, work: Effect.Effect<void, string>, key?: string) =>
  Effect.replicateEffect(resultOf(Api.with({ key })(work)), count)
const state = Api.use(({ breaker }) => breaker.state)
const window = Api.use(({ breaker }) => Effect.map(breaker.stats, ({ calls, failures }) => [calls, failures]))

describe("a running breaker", () => {
  it.effect("keeps the newest calls when its window changes in size or kind", () =>
    live(Effect.gen(function*() {
      yield* Effect.andThen(calls(6, down), calls(6, Effect.void))
      yield* Api.update({ breaker: { window: { calls: 200 } } })
      assert.deepStrictEqual(yield* window, [12, 6])
      yield* Api.update({ breaker: { window: { duration: "1 minute" } } })
      assert.deepStrictEqual(yield* window, [12, 6])
      yield* TestClock.adjust("30 seconds")
      yield* calls(4, down)
      yield* Api.update({ breaker: { window: { duration: "40 seconds" } } })
      assert.deepStrictEqual(yield* window, [16, 10])
      yield* TestClock.adjust("12 seconds")
      assert.deepStrictEqual(yield* window, [4, 4])
      yield* calls(4, Effect.void)
      yield* Api.update({ breaker: { window: { calls: 6 } } })
      assert.deepStrictEqual(yield* window, [6, 2])
    })))

  it.effect("judges the calls that a key has already made by new thresholds", () =>
    live(Effect.gen(function*() {
      yield* Effect.andThen(calls(9, Effect.void, "well"), calls(9, down, "sick"))
      yield* Api.update({ breaker: { minimumCalls: 10 } })
      assert.deepStrictEqual(yield* calls(2, down, "sick"), ["down", "Open"])
      assert.deepStrictEqual(yield* calls(1, Effect.void, "well"), ["ok"])
    })))

  it.effect("stays open through a change, and a shorter openFor holds for the present opening", () =>
    live(Effect.gen(function*() {
      yield* calls(100, down)
      yield* Api.update({ breaker: { openFor: "5 seconds" } })
      yield* TestClock.adjust(4999)
      assert.strictEqual(yield* state, "Open")
      yield* TestClock.adjust(1)
      assert.strictEqual(yield* state, "HalfOpen")
    })))

  for (const [probes, more] of [[1, 0], [5, 3]]) {
    it.effect(`is not left half-open when probes changes to ${probes} after two have reported`, () =>
      live(Effect.gen(function*() {
        yield* calls(100, down)
        yield* TestClock.adjust("30 seconds")
        yield* calls(2, Effect.void)
        yield* Api.update({ breaker: { probes } })
        yield* calls(more, Effect.void)
        assert.strictEqual(yield* state, "Closed")
      })))
  }

  it.effect("stays forced open through a reset and other changes, until forcedOpen is set to false", () =>
    live(Effect.gen(function*() {
      const { breaker } = yield* Api
      const latch = yield* Latch.make()
      yield* startMany(2, Api.protect(latch.await))
      yield* Api.update({ breaker: { forcedOpen: true } })
      yield* Effect.andThen(breaker.reset, latch.open)
      assert.deepStrictEqual(yield* calls(1, Effect.void, "any"), ["ForcedOpen"])
      yield* Api.update({ breaker: { forcedOpen: false } })
      yield* breaker.forceOpen
      yield* Api.update({ breaker: { probes: 1 } })
      assert.strictEqual(yield* state, "ForcedOpen")
      yield* Api.update({ breaker: { forcedOpen: false } })
      assert.strictEqual(yield* state, "Closed")
    })))
})

describe("what an operator sees of a breaker", () => {
  /** Ten calls each half minute, which fail while `isDown`. */
  const run = Effect.fnUntraced(function*(minutes: number, isDown: (step: number) => boolean, keyed = false) {
    const breaker = yield* CircuitBreaker.make({ name: "api", window: { calls: 4 }, ...keyed && { per: "key" } })
    for (let step = 0; step < 2 * minutes; step++) {
      const call = breaker(isDown(step) ? down : Effect.void)
      yield* Effect.replicateEffect(Effect.ignore(Execution.with({ key: keyed ? `${step}` : undefined })(call)), 10)
      yield* TestClock.adjust("30 seconds")
    }
  })

  it.effect("an outage of 70 minutes is a few log lines, and the last says how long it lasted", () =>
    observed(({ events, logs }) =>
      Effect.gen(function*() {
        yield* run(71, (step) => step < 140)
        assert.lengthOf(logs, 4)
        assert.include(logs[2], "has not closed in 30m")
        assert.include(logs[3], "to Closed, 1h 10m after it opened")
        assert.isAbove((yield* events).filter(({ _tag }) => _tag === "BreakerChanged").length, 280)
      })
    ))

  for (const [trouble, keyed] of [["a dependency that flaps", false], ["ever more dead keys", true]] as const) {
    it.effect(`so are 70 minutes of ${trouble}`, () =>
      observed(({ logs }) =>
        Effect.map(run(70, (step) => step % 2 === 0, keyed), () => assert.isAtMost(logs.length, 12))
      ))
  }

  it.effect("the status has its last error, and the time at which it left Closed", () =>
    observed(() =>
      Effect.gen(function*() {
        yield* TestClock.adjust("1 minute")
        yield* run(5, () => true)
        const { degradedSince, lastError } = yield* compartment("api")
        assert.deepStrictEqual([degradedSince, lastError?.message], ["1970-01-01T00:01:00.000Z", `"down"`])
      })
    ))
})
