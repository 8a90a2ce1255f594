import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Bulkhead, Work } from "effect-bulkhead"
import { FakeDependency, Latency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { defectOf, resultOf, start, startMany, stateOf } from "../support.ts"

describe("by hand", () => {
  it.effect("calls hang until the test ends them, oldest first", () =>
    Effect.gen(function*() {
      const fake = yield* FakeDependency.make()
      const calls = yield* startMany(4, fake.call)
      yield* TestClock.adjust("1 day")
      yield* fake.finish
      yield* fake.fail
      assert.deepStrictEqual(calls.map(stateOf), ["ok", "FakeError", "pending", "pending"])
      yield* fake.finishAll
      assert.deepStrictEqual(yield* Effect.all([fake.started, fake.running, fake.peak]), [4, 0, 4])
    }))

  for (const ignoresCancellation of [false, true]) {
    const left = ignoresCancellation ? 1 : 0
    for (const form of ["call", "promise"] as const) {
      it.effect(`an interrupted ${form} ${ignoresCancellation ? "runs on and keeps its permit" : "ends"}`, () =>
        Effect.gen(function*() {
          const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
          const fake = yield* FakeDependency.make({ ignoresCancellation })
          const call = form === "call" ? fake.call : Work.promise((signal) => fake.promise(signal))
          yield* Fiber.interrupt(yield* start(bulkhead(call)))
          yield* Effect.yieldNow
          assert.deepStrictEqual([yield* fake.running, (yield* bulkhead.stats).active], [left, left])
          yield* fake.finishAll
          assert.strictEqual((yield* bulkhead.stats).active, 0)
        }))
    }
  }
})

describe("by a model", () => {
  it.effect("past its capacity, latency grows with the calls in flight", () =>
    Effect.gen(function*() {
      const fake = yield* FakeDependency.make({ latency: "100 millis", capacity: 2 })
      yield* startMany(4, fake.call)
      const running: Array<number> = []
      for (const step of [99, 1, 50, 50]) running.push(yield* Effect.andThen(TestClock.adjust(step), fake.running))
      assert.deepStrictEqual(running, [4, 2, 1, 0])
    }))

  it.effect("a change keeps the fields that it does not name, and applies over `set`", () =>
    Effect.gen(function*() {
      const fake = yield* FakeDependency.make({ latency: 10, changes: [{ at: "1 second", failureRate: 1 }] })
      const callFor = (millis: number) => Effect.tap(start(fake.call), TestClock.adjust(millis))
      assert.strictEqual(stateOf(yield* callFor(10)), "ok")
      yield* fake.set({ latency: 50 })
      yield* TestClock.adjust(990)
      const call = yield* callFor(49)
      assert.strictEqual(stateOf(call), "pending")
      yield* TestClock.adjust(1)
      assert.strictEqual(stateOf(call), "FakeError")
      assert.deepStrictEqual(yield* fake.starts, [0, 1000])
    }))

  it.effect("only the latest 1,000 starts are kept, in order", () =>
    Effect.gen(function*() {
      const fake = yield* FakeDependency.make()
      yield* startMany(1000, fake.call)
      yield* TestClock.adjust(7)
      yield* startMany(2, fake.call)
      assert.deepStrictEqual(yield* fake.starts, [...Array(998).fill(0), 7, 7])
    }))

  it.live("a seed decides which calls fail", () =>
    Effect.gen(function*() {
      const outcomes = (seed: number) =>
        Effect.flatMap(
          FakeDependency.make({ failureRate: 0.3, seed }),
          (fake) => Effect.replicateEffect(resultOf(fake.call), 1000, { concurrency: "unbounded" })
        )
      const first = yield* outcomes(1)
      assert.closeTo(first.filter((outcome) => outcome === "FakeError").length, 300, 45)
      assert.deepStrictEqual(yield* outcomes(1), first)
      assert.notDeepEqual(yield* outcomes(2), first)
    }))

  it.effect("a bad model names the field", () =>
    Effect.gen(function*() {
      const message = yield* defectOf(FakeDependency.make({ name: "db", latency: -1, failureRate: 5 }))
      assert.match(message, /"db".*\n.*latency: expected a duration.*\n.*failureRate: expected a rate from 0 to 1/)
      assert.include(yield* defectOf(FakeDependency.make({ changes: [{ at: 2 }, { at: 1 }] })), "changes.1.at")
      assert.throws(() => Latency.lognormal({ median: 10, p99: 5 }), /p99: expected no less than the median/)
      assert.throws(() => Latency.mixture(), /a part with a weight above zero/)
      const broken = yield* FakeDependency.make({ latency: { sample: () => NaN } })
      assert.include(yield* defectOf(broken.call), "gave NaN")
      assert.strictEqual(yield* broken.running, 0)
    }))
})
