import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Bulkhead, Limit } from "effect-bulkhead"
import { Arrivals, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { noisy } from "../../bench/limits/overload.ts"
import { resultOf, start, startMany, stateOf } from "../support.ts"

const limit = Limit.adaptive({ min: 1, max: 100, initial: 10 })
const queue = { size: 50, maxWait: "Infinity" } as const
const partitions = { checkout: { reserved: 4 } }

describe("under an adaptive limit, a heavy call", () => {
  const setups = {
    "no queue": {},
    "a queue": { queue },
    "partitions and no queue": { partitions },
    "partitions and a queue": { partitions, queue }
  }
  for (const [name, sharing] of Object.entries(setups)) {
    for (const weight of [9, 40]) {
      it.effect(`of weight ${weight} is not starved by a flood of light ones, with ${name}`, () =>
        Effect.gen(function*() {
          const { total } = yield* Simulation.run(Effect.gen(function*() {
            const bulkhead = yield* Bulkhead.make({ name: "db", limit, ...sharing })
            const { call } = yield* FakeDependency.make({ latency: noisy(200), capacity: 8 })
            return {
              duration: "61 seconds",
              workloads: {
                light: { arrivals: Arrivals.poisson(80), run: bulkhead(call) },
                heavy: { arrivals: Arrivals.steady(0.2), run: bulkhead.with({ weight })(call) }
              }
            }
          }))
          assert.isAtLeast(total.workloads.heavy.successRate, 0.75)
          assert.isAbove(total.workloads.light.throughput, 30)
        }))
    }
  }

  it.effect("is admitted up to max, and is TooHeavy beyond it", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit })
      assert.strictEqual(yield* bulkhead.with({ weight: 100 })(Effect.succeed("ran")), "ran")
      const { reason } = yield* Effect.flip(bulkhead.with({ weight: 101 })(Effect.void))
      assert.deepStrictEqual(reason, { _tag: "TooHeavy", weight: 101, capacity: 100 })
      assert.include(yield* bulkhead.stats, { limit: 10, active: 0 })
    }))

  it.effect("takes no permit that a partition has reserved, even at max", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit, partitions })
      assert.strictEqual(yield* resultOf(bulkhead.with({ weight: 97 })(Effect.void)), "TooHeavy")
      yield* start(bulkhead.with({ weight: 96 })(Effect.never))
      yield* startMany(5, bulkhead.with({ partition: "checkout" })(Effect.never))
      assert.include(yield* bulkhead.stats, { limit: 100, active: 100 })
    }))

  it.effect("leaves light calls their room, and lets no second one in on top", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit })
      yield* startMany(2, bulkhead.with({ weight: 30 })(Effect.never))
      yield* startMany(15, bulkhead(Effect.never))
      assert.include(yield* bulkhead.stats, { limit: 40, active: 40 })
    }))

  it.effect("gives back what it borrowed when it ends, times out in the queue or is cancelled", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit, queue: { size: 5, maxWait: 100 } })
      const heavy = (weight: number) => start(bulkhead.with({ weight })(Effect.sleep(200)))
      yield* heavy(20)
      yield* heavy(50)
      const cancelled = yield* heavy(55)
      assert.include(yield* bulkhead.stats, { limit: 65, active: 20, queued: 2 })
      yield* Fiber.interrupt(cancelled)
      assert.include(yield* bulkhead.stats, { limit: 60, active: 20, queued: 1 })
      yield* TestClock.adjust(100)
      assert.include(yield* bulkhead.stats, { limit: 30, active: 20, queued: 0 })
      yield* TestClock.adjust(100)
      assert.include(yield* bulkhead.stats, { limit: 10, active: 0 })
    }))

  it.effect("that waits is not refused when the limit falls below its weight", () =>
    Effect.gen(function*() {
      const falling = { min: 1, max: 100, initial: 20, algorithm: () => () => 1 }
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: falling, queue, perKey: { limit: 8 } })
      yield* start(bulkhead.with({ key: "a" })(Effect.sleep(10)))
      const waiter = yield* start(bulkhead.with({ key: "a", weight: 8 })(Effect.never))
      yield* TestClock.adjust(10)
      assert.isUndefined(waiter.pollUnsafe(), stateOf(waiter))
      assert.include(yield* bulkhead.stats, { active: 8, queued: 0 })
    }))
})
