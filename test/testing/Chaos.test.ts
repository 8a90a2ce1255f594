import { assert, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { Arrivals, Chaos, Simulation } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { expectTypeOf } from "vitest"
import { defectOf, resultOf, start, startMany, stateOf } from "../support.ts"

it.effect("it is inert until enabled, and can be switched while running", () =>
  Effect.gen(function*() {
    const chaos = yield* Chaos.make({ failure: { rate: 1 } })
    let ran = 0
    const call = resultOf(chaos(Effect.sync(() => ran++)))
    assert.strictEqual(yield* call, "ok")
    yield* chaos.enable
    assert.strictEqual(yield* call, "ChaosError")
    yield* chaos.set({ latency: { rate: 1, duration: "1 second" } })
    const slow = yield* start(call)
    yield* TestClock.adjust(999)
    assert.strictEqual(ran, 1)
    yield* TestClock.adjust(1)
    assert.strictEqual(stateOf(slow), "ok")
    yield* chaos.disable
    assert.strictEqual(yield* call, "ok")
    assert.deepStrictEqual(yield* chaos.stats, { calls: 2, delayed: 1, failed: 1, hung: 0 })
  }))

for (const faults of [{ hang: { rate: 1 } }, { latency: { rate: 1, duration: "Infinity" } }] as const) {
  it.effect(`calls stuck on ${JSON.stringify(faults)} go on and free their permits when it is switched off`, () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 3 })
      const chaos = yield* Chaos.make()
      let ran = 0
      for (const switchOff of [chaos.disable, chaos.set({})]) {
        ran = 0
        yield* Effect.andThen(chaos.set(faults), chaos.enable)
        const callers = yield* startMany(3, Effect.sync(() => ran++).pipe(chaos, bulkhead))
        yield* TestClock.adjust("1 day")
        yield* Fiber.interrupt(callers[0])
        assert.deepStrictEqual([ran, (yield* bulkhead.stats).active], [0, 2])
        yield* switchOff
        yield* TestClock.adjust(0)
        assert.deepStrictEqual(callers.map(stateOf), ["interrupted", "ok", "ok"])
        assert.deepStrictEqual([ran, (yield* bulkhead.stats).active], [2, 0])
      }
    }))
}

it.effect("each fault comes at its rate, and a seed decides where", () =>
  Effect.gen(function*() {
    const outcomes = Effect.fnUntraced(function*(seed: number) {
      const chaos = yield* Chaos.make({ enabled: true, seed, failure: { rate: 0.3 }, hang: { rate: 0.1 } })
      return (yield* startMany(2000, chaos(Effect.void))).map(stateOf)
    })
    const first = yield* outcomes(1)
    assert.closeTo(first.filter((state) => state === "ChaosError").length, 600, 60)
    assert.closeTo(first.filter((state) => state === "pending").length, 200, 40)
    assert.deepStrictEqual(yield* outcomes(1), first)
    assert.notDeepEqual(yield* outcomes(2), first)
  }))

it.effect("in a simulation, the simulation's seed decides", () =>
  Effect.gen(function*() {
    const chaos = yield* Chaos.make({ enabled: true, failure: { rate: 0.5 } })
    const workloads = { w: { arrivals: Arrivals.steady(100), run: chaos(Effect.void) } }
    const run = (seed: number) => Simulation.run({ duration: "5 seconds", seed, workloads })
    assert.deepStrictEqual(yield* run(1), yield* run(1))
    assert.notDeepEqual(yield* run(1), yield* run(2))
  }))

it.effect("it can inject the caller's own error", () =>
  Effect.gen(function*() {
    const chaos = yield* Chaos.make({ enabled: true, failure: { rate: 1 }, error: () => "down" as const })
    const error = yield* Effect.flip(chaos(Effect.void))
    expectTypeOf(error).toEqualTypeOf<"down">()
    assert.strictEqual(error, "down")
  }))

it.effect("rates that cannot be met are refused", () =>
  Effect.gen(function*() {
    assert.include(yield* defectOf(Chaos.make({ failure: { rate: 30 } })), "failure.rate: expected a rate from 0 to 1")
    assert.include(yield* defectOf(Chaos.make({ failure: { rate: 0.6 }, hang: { rate: 0.6 } })), "at most 1 together")
  }))
