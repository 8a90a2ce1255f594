import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Bulkhead, Limit } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { Classifier } from "../../src/internal/compartment/Classifier.ts"
import { hooksOf, type Owner } from "../../src/internal/kernel/Definition.ts"
import { observed, resultOf, start, startMany } from "../support.ts"

const update = (bulkhead: Bulkhead.Bulkhead, options: Bulkhead.Settings) =>
  Effect.andThen(
    Effect.sync(() => hooksOf(bulkhead).update!(options as never, { classifier: Classifier.builtIn } as Owner)),
    bulkhead.stats
  )

/** Offers 45 calls at once, `rounds` times over. */
const offer = (bulkhead: Bulkhead.Bulkhead, millis: number, rounds: number) =>
  Effect.replicateEffect(
    Effect.andThen(startMany(45, bulkhead(Effect.sleep(millis))), TestClock.adjust(millis)),
    rounds
  )
    .pipe(Effect.andThen(bulkhead.stats))

const queue = { size: 10, maxWait: 60_000 }

describe("a bulkhead that is given new options", () => {
  it.effect("admits waiters under a higher limit, and lets running calls finish under a lower one", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2, queue })
      yield* startMany(6, bulkhead(Effect.never))
      assert.include(yield* update(bulkhead, { limit: 5, queue }), { limit: 5, active: 5, queued: 1 })
      assert.include(yield* update(bulkhead, { limit: 1, queue }), { limit: 1, active: 5, queued: 1 })
    }))

  it.effect("adapts from the fixed limit that it had, and stops at a fixed one again", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 30 })
      assert.include(yield* update(bulkhead, { limit: Limit.adaptive({ min: 1, max: 200 }) }), { limit: 30 })
      assert.isAtLeast((yield* offer(bulkhead, 50, 40)).limit, 45)
      yield* update(bulkhead, { limit: 12 })
      assert.include(yield* offer(bulkhead, 50, 40), { limit: 12 })
    }))

  it.effect("keeps an adaptive limit's value within new bounds, and what it knows of the latency", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: Limit.adaptive({ min: 1, max: 200 }) })
      const { limit } = yield* offer(bulkhead, 50, 40)
      assert.include(yield* update(bulkhead, { limit: Limit.adaptive({ min: 2, max: 300 }) }), { limit })
      assert.include(yield* update(bulkhead, { limit: Limit.adaptive({ min: 2, max: 25 }) }), { limit: 25 })
      // A limit that had forgotten the 50 ms would take 500 ms for the unloaded latency, and stay.
      assert.isBelow((yield* offer(bulkhead, 500, 3)).limit, 20)
      assert.include(yield* update(bulkhead, { limit: Limit.adaptive({ min: 60, max: 90 }) }), { limit: 60 })
    }))

  it.effect("starts a user's algorithm again only if it or its bounds have changed", () =>
    Effect.gen(function*() {
      const started: Array<Limit.Bounds> = []
      const answering = (answer: number) => (bounds: Limit.Bounds) => (started.push(bounds), () => answer)
      const limit = { min: 1, max: 10, algorithm: answering(7) }
      const bulkhead = yield* Bulkhead.make({ name: "db", limit })
      yield* bulkhead(Effect.void)
      yield* update(bulkhead, { limit: { ...limit }, queue })
      yield* update(bulkhead, { limit: { ...limit, max: 50 } })
      assert.deepStrictEqual(started, [{ min: 1, max: 10, initial: 10 }, { min: 1, max: 50, initial: 7 }])
      yield* update(bulkhead, { limit: { min: 1, max: 50, algorithm: answering(3) } })
      yield* bulkhead(Effect.void)
      assert.include(yield* bulkhead.stats, { limit: 3 })
    }))

  it.effect("keeps its limit, and logs why, if the new algorithm throws as it starts", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: 4 })
        const algorithm = () => assert.fail("broken")
        assert.include(yield* update(bulkhead, { limit: { min: 5, max: 9, algorithm } }), { limit: 4 })
        assert.include(logs[0], `The Limit of bulkhead "db" threw`)
      })
    ))

  it.effect("stays paused unless the limit is among the changes", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: Limit.adaptive({ min: 1, max: 200 }) })
      yield* bulkhead.resize(0)
      assert.include(yield* update(bulkhead, { limit: Limit.adaptive({ min: 1, max: 200 }), queue }), { limit: 0 })
      assert.include(yield* update(bulkhead, { limit: Limit.adaptive({ min: 1, max: 100 }), queue }), { limit: 20 })
    }))

  it.effect("counts the calls that already run against a new limit for each key", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 10, perKey: { limit: 5 } })
      const ofTenant = bulkhead.with({ key: "a" })
      yield* startMany(2, ofTenant(Effect.never))
      yield* update(bulkhead, { limit: 10, perKey: { limit: 2 } })
      assert.strictEqual(yield* resultOf(ofTenant(Effect.void)), "KeyFull")
    }))

  it.effect("lifts an adaptive limit above new reservations", () =>
    Effect.gen(function*() {
      const limit = Limit.adaptive({ min: 1, max: 200 })
      const bulkhead = yield* Bulkhead.make({ name: "db", limit, partitions: { pay: { reserved: 2 } } })
      yield* update(bulkhead, { limit, partitions: { pay: { reserved: 50 } } })
      yield* start(bulkhead(Effect.never))
      assert.include(yield* bulkhead.stats, { limit: 51, active: 1 })
    }))
})
