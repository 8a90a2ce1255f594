import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { defectOf, heapUsed, resultOf, start, startMany, stateOf } from "../support.ts"

const queue = { size: 100, maxWait: "Infinity" } as const

/** Queues the calls at a paused bulkhead of one, and gives the order in which they then run. */
const orderOf = Effect.fnUntraced(function*(calls: ReadonlyArray<readonly [string, Bulkhead.CallOptions<never>]>) {
  const bulkhead = yield* Bulkhead.make({ name: "db", limit: 0, queue })
  const order: Array<string> = []
  for (const [name, options] of calls) yield* start(bulkhead.with(options)(Effect.sync(() => order.push(name))))
  yield* bulkhead.resize(1)
  return order.join(" ")
})

describe("partitions", () => {
  const partitions = { checkout: { reserved: 4 }, reports: {} }

  it.effect("reports borrow all but the reservation, and checkout passes their full queue", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 10, queue, partitions })
      yield* startMany(200, db.with({ partition: "reports" })(Effect.never))
      yield* startMany(4, db.with({ partition: "checkout" })(Effect.never))
      assert.deepStrictEqual((yield* db.stats).partitions, {
        checkout: { reserved: 4, active: 4, queued: 0 },
        reports: { reserved: 0, active: 6, queued: 100 }
      })
    }))

  it.effect("with 9 of 10 held, one of three partitions that arrive together is admitted", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 10, partitions: { a: {}, b: {}, c: {} } })
      yield* startMany(9, db(Effect.never))
      const callers = yield* Effect.forEach(
        ["a", "b", "c"] as const,
        (partition) => start(db.with({ partition })(Effect.never))
      )
      assert.deepStrictEqual(callers.map(stateOf), ["pending", "Full", "Full"])
    }))

  it.effect("`max` and `queue` cap a partition, and its refusal names it", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 10, queue, partitions: { reports: { max: 2, queue: 1 } } })
      const report = db.with({ partition: "reports" })(Effect.never)
      yield* startMany(3, report)
      assert.strictEqual(
        (yield* Effect.flip(report)).message,
        `Bulkhead "db" has no room for partition "reports": 2 of 2 active, 1 of 1 queued.`
      )
      assert.strictEqual(yield* resultOf(db(Effect.void)), "ok")
    }))

  it.effect("reservations shrink in proportion under a limit too low for them, and come back with it", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({
        name: "db",
        limit: 20,
        partitions: { a: { reserved: 10 }, b: { reserved: 5 } }
      })
      const reservedAt = (limit: number) =>
        Effect.map(
          Effect.andThen(db.resize(limit), db.stats),
          (s) => Object.values(s.partitions).map((p) => p.reserved)
        )
      assert.deepStrictEqual(yield* Effect.forEach([15, 6, 4, 1, 20], reservedAt), [
        [10, 5],
        [4, 2],
        [2, 1],
        [0, 0],
        [10, 5]
      ])
    }))

  it.effect("after a shrink, the total holds even against a reservation", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 10, partitions })
      yield* startMany(6, db(Effect.never))
      yield* db.resize(6)
      assert.strictEqual(yield* resultOf(db.with({ partition: "checkout" })(Effect.void)), "Full")
    }))
})

describe("keys", () => {
  it.effect("waiting keys take turns", () =>
    Effect.gen(function*() {
      const calls = ["a1", "a2", "a3", "b1", "b2", "c1"].map((name) => [name, { key: name[0] }] as const)
      assert.strictEqual(yield* orderOf(calls), "a1 b1 c1 a2 b2 a3")
    }))

  it.effect("a key is capped in active and in queued calls, and holds nobody else up", () =>
    Effect.gen(function*() {
      const api = yield* Bulkhead.make({ name: "api", limit: 10, queue, perKey: { limit: 2, queue: 1 } })
      const callers = yield* startMany(4, api.with({ key: 7 })(Effect.never))
      assert.deepStrictEqual(callers.map(stateOf), ["pending", "pending", "pending", "KeyFull"])
      assert.strictEqual(yield* resultOf(api.with({ key: "other" })(Effect.void)), "ok")
      assert.include(yield* api.stats, { active: 2, queued: 1, keys: 1 })
    }))

  it.effect("any text or number is a key like any other", () =>
    Effect.gen(function*() {
      const api = yield* Bulkhead.make({ name: "api", limit: 10, perKey: { limit: 1 } })
      for (const key of ["__proto__", "constructor", "", 0, 4e9]) {
        assert.deepStrictEqual((yield* startMany(2, api.with({ key })(Effect.never))).map(stateOf), [
          "pending",
          "KeyFull"
        ])
      }
      assert.include(yield* api.stats, { keys: 5 })
    }))

  it.effect("a million distinct keys leave memory where it began", () =>
    Effect.gen(function*() {
      const api = yield* Bulkhead.make({ name: "api", limit: 1, queue: { ...queue, size: 1 }, perKey: { limit: 1 } })
      let key = 0
      const call = () => start(api.with({ key: `tenant-${key++}` })(Effect.never))
      const before = heapUsed()
      // Each round has a key that runs, one that waits, one that is refused and one that is too heavy.
      while (key < 1_000_000) {
        const callers = [yield* call(), yield* call(), yield* call()]
        yield* Effect.ignore(api.with({ key: key++, weight: 2 })(Effect.void))
        for (const caller of key % 8 === 0 ? callers : callers.reverse()) caller.interruptUnsafe()
      }
      assert.include(yield* api.stats, { keys: 0, active: 0, queued: 0, rejected: 500_000 })
      assert.isBelow(heapUsed() - before, 5_000_000)
    }))
})

describe("weights", () => {
  it.effect("a cancelled heavy waiter leaves every permit free", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 4, queue })
      const work = yield* FakeDependency.make()
      const [, waiter] = yield* startMany(2, db.with({ weight: 3 })(work.call))
      yield* Fiber.interrupt(waiter)
      yield* work.finishAll
      assert.strictEqual(stateOf(yield* start(db.with({ weight: 4 })(Effect.void))), "ok")
    }))

  it.effect.each([{}, { key: "tenant" }])(
    "a heavy call is not starved by a steady flow of light ones (%o)",
    (options) =>
      Effect.gen(function*() {
        const db = yield* Bulkhead.make({
          name: "db",
          limit: "key" in options ? 10 : 4,
          queue,
          perKey: { limit: 4, queue: 9 }
        })
        for (let i = 0; i < 4; i++) yield* start(Effect.delay(Effect.forever(db.with(options)(Effect.sleep(10))), i))
        const heavy = yield* start(Effect.delay(db.with({ ...options, weight: 4 })(Effect.void), 5))
        yield* TestClock.adjust(13)
        assert.strictEqual(stateOf(heavy), "ok")
      })
  )

  it.effect("one that can never fit is refused at once, also when the limit shrinks while it waits", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 4, queue })
      assert.strictEqual(yield* resultOf(db.with({ weight: 5 })(Effect.void)), "TooHeavy")
      yield* start(db(Effect.never))
      const waiter = yield* start(db.with({ weight: 4 })(Effect.void))
      yield* db.resize(3)
      assert.strictEqual(stateOf(waiter), "TooHeavy")
    }))
})

describe("a flood does not fill the queue that all share", () => {
  const small = { size: 4, maxWait: "Infinity" } as const

  it.effect.each(["partition", "key"] as const)(
    "another %s takes the flood's newest places, up to half",
    (by) =>
      Effect.gen(function*() {
        const db = yield* Bulkhead.make({ name: "db", limit: 0, queue: small, partitions: { flood: {}, calm: {} } })
        const call = (who: "flood" | "calm") => db.with({ [by]: who })(Effect.void)
        const flood = yield* startMany(6, call("flood"))
        const calm = yield* startMany(3, call("calm"))
        const more = yield* startMany(2, call("flood"))
        yield* db.resize(1)
        assert.deepStrictEqual(flood.map(stateOf), ["ok", "ok", "Displaced", "Displaced", "Full", "Full"])
        assert.deepStrictEqual([...calm, ...more].map(stateOf), ["ok", "ok", "Full", "Full", "Full"])
      })
  )

  it.effect("each of many keys gets a place, while any key has more than one", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 0, queue: { ...small, size: 6 } })
      const call = (key: string) => start(db.with({ key })(Effect.void))
      yield* Effect.forEach("aaabbb", call)
      const calm = yield* Effect.forEach("cdefg", call)
      assert.deepStrictEqual(calm.map(stateOf), ["pending", "pending", "pending", "pending", "Full"])
    }))

  it.effect("a flood of calls with no key or partition gives way too", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 0, queue: small })
      yield* startMany(4, db(Effect.void))
      assert.strictEqual(stateOf(yield* start(db.with({ key: "calm" })(Effect.void))), "pending")
    }))
})

describe("priorities", () => {
  it.effect("higher goes first", () =>
    Effect.gen(function*() {
      const calls = (["low", "normal", "high", "normal"] as const).map((priority, i) =>
        [priority + i, { priority }] as const
      )
      assert.strictEqual(yield* orderOf(calls), "high2 normal1 normal3 low0")
    }))

  it.effect("in a full queue it takes the place of the newest of the lowest, and never of an equal", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 0, queue: { ...queue, size: 3 } })
      const priorities = ["low", "low", "normal", "high", "low"] as const
      const callers = yield* Effect.forEach(priorities, (priority) => start(db.with({ priority })(Effect.void)))
      assert.deepStrictEqual(callers.map(stateOf), ["pending", "Displaced", "pending", "pending", "Full"])
    }))
})

it.effect.each(
  [
    [{ weight: 0 }, "weight: expected a whole number of 1 or more, got 0"],
    [{ weight: NaN }, "weight: expected a whole number of 1 or more, got NaN"],
    [{ priority: "urgent" }, `priority: expected "high", "normal" or "low", got "urgent"`],
    [{ partition: "b" }, `partition: expected one of ["a"], got "b"`],
    [{ key: {} }, "key: expected a string or a number"],
    [{ wieght: 2 }, `expected partition, key, weight or priority, got "wieght"`]
  ] as const
)("a bad call %o is a defect that names the field", ([options, message]) =>
  Effect.gen(function*() {
    const db = yield* Bulkhead.make({ name: "db", limit: 1, partitions: { a: {} } })
    assert.include(yield* defectOf(db.with(options as any)(Effect.void)), message)
  }))
