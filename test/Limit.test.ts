import { assert, describe, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer } from "effect"
import { Bulkhead, Dependency, Limit, Status, Timeout } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { PrometheusMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { defectOf, observed, resultOf, start, startMany } from "./support.ts"

const own = (algorithm: Limit.Algorithm): Limit.Limit => ({ min: 2, max: 10, initial: 5, algorithm: () => algorithm })

const limitOf = (bulkhead: Pick<Bulkhead.Bulkhead, "stats">) => Effect.map(bulkhead.stats, ({ limit }) => limit)

/** Keeps every permit busy with calls of 50 ms for ten seconds. */
const saturate = <E, R>(protect: (call: Effect.Effect<void>) => Effect.Effect<void, E, R>) =>
  Effect.replicateEffect(Effect.andThen(startMany(45, protect(Effect.sleep(50))), TestClock.adjust(50)), 200)

describe("a Limit of the user's own", () => {
  for (const [answer, expected] of [[7, 7], [6.6, 7], [1000, 10], [Infinity, 10], [-3, 2], [NaN, 5]]) {
    it.effect(`that answers ${answer} between 2 and 10 gets ${expected}`, () =>
      Effect.gen(function*() {
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: own(() => answer) })
        yield* bulkhead(Effect.void)
        assert.strictEqual(yield* limitOf(bulkhead), expected)
      }))
  }

  it.effect("that throws is logged once, and costs no call or permit", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const limit = own(() => {
          throw new Error("broken")
        })
        const bulkhead = yield* Bulkhead.make({ name: "db", limit })
        assert.deepStrictEqual(yield* Effect.replicateEffect(bulkhead(Effect.succeed(1)), 3), [1, 1, 1])
        assert.include(yield* bulkhead.stats, { limit: 5, active: 0 })
        assert.lengthOf(logs, 1)
        assert.include(logs[0], `The Limit of bulkhead "db" threw`)
      })
    ))

  it.effect("hears of successes, failures and timeouts, and not of cancellations or refusals inside", () =>
    Effect.gen(function*() {
      const samples: Array<Limit.Sample> = []
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: own((sample) => (samples.push(sample), 5)) })
      const paused = yield* Bulkhead.make({ name: "paused", limit: 0 })
      const timeout = yield* Timeout.make(30)
      yield* start(bulkhead.with({ weight: 2 })(Effect.sleep(10)))
      yield* start(bulkhead(Effect.delay(Effect.fail("no"), 20)))
      yield* start(Effect.never.pipe(timeout, bulkhead))
      yield* Effect.exit(Effect.void.pipe(paused, bulkhead))
      yield* start(Effect.raceFirst(bulkhead(Effect.never), Effect.sleep(5)))
      yield* TestClock.adjust(30)
      const rest = { limit: 5, waited: 0, idleReserved: 0 }
      assert.deepStrictEqual(samples, [
        { ...rest, outcome: "succeeded", now: 10, wallClock: 10, latency: 10, weight: 2, inFlight: 2 },
        { ...rest, outcome: "failed", now: 20, wallClock: 20, latency: 20, weight: 1, inFlight: 3 },
        { ...rest, outcome: "timedOut", now: 30, wallClock: 30, latency: 30, weight: 1, inFlight: 4 }
      ])
    }))

  it.effect("is told a wait inside the call apart from its latency", () =>
    Effect.gen(function*() {
      const samples: Array<Limit.Sample> = []
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: own((sample) => (samples.push(sample), 5)) })
      const pool = yield* Bulkhead.make({ name: "pool", limit: 1, queue: { size: 1, maxWait: "Infinity" } })
      yield* start(pool(Effect.sleep(100)))
      yield* start(Effect.sleep(10).pipe(pool, bulkhead))
      yield* TestClock.adjust(110)
      assert.include(samples[0], { latency: 10, waited: 100 })
    }))

  it.effect("leaves one permit beyond the reservations, so that calls can still run and raise it", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: own(() => 0), partitions: { pay: { reserved: 6 } } })
      yield* Effect.replicateEffect(bulkhead(Effect.void), 2)
      assert.strictEqual(yield* limitOf(bulkhead), 7)
    }))

  it.effect("hears of an error that a Dependency's isFailure rejects as a success, after a resize too", () =>
    Effect.gen(function*() {
      const outcomes: Array<string> = []
      const limit = own(({ outcome }) => (outcomes.push(outcome), 5))
      class Users extends Dependency.Service<Users>()("users", {
        timeout: 30,
        isFailure: (error) => error === "down",
        bulkhead: { limit }
      }) {}
      yield* Effect.gen(function*() {
        const { bulkhead } = yield* Users
        for (const call of [Effect.fail("not found"), Effect.fail("down"), Effect.die("bug"), Effect.never]) {
          yield* start(Users.protect(call))
        }
        yield* TestClock.adjust(30)
        yield* bulkhead.resize(limit)
        assert.strictEqual(yield* Effect.flip(Users.protect(Effect.fail("not found"))), "not found")
      }).pipe(Effect.provide(Users.layer))
      assert.deepStrictEqual(outcomes, ["succeeded", "failed", "failed", "timedOut", "succeeded"])
    }))

  it.effect("admits waiters as soon as it rises", () =>
    Effect.gen(function*() {
      const queue = { size: 20, maxWait: "Infinity" } as const
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: own(() => 8), queue })
      const db = yield* FakeDependency.make()
      yield* startMany(20, bulkhead(db.call))
      yield* db.finish
      assert.strictEqual(yield* db.running, 8)
    }))
})

describe("Limit.adaptive", () => {
  it.effect("starts at 20, or at the nearest bound", () =>
    Effect.gen(function*() {
      for (const [min, max, expected] of [[1, 200, 20], [1, 8, 8], [50, 200, 50]]) {
        const bulkhead = yield* Bulkhead.make({ name: `from ${expected}`, limit: Limit.adaptive({ min, max }) })
        assert.strictEqual(yield* limitOf(bulkhead), expected)
      }
    }))

  it.effect("has separate state in each bulkhead that it is given to", () =>
    Effect.gen(function*() {
      const limit = Limit.adaptive({ min: 1, max: 200 })
      const busy = yield* Bulkhead.make({ name: "busy", limit })
      const idle = yield* Bulkhead.make({ name: "idle", limit })
      yield* saturate(busy)
      yield* idle(Effect.void)
      assert.isAtLeast(yield* limitOf(busy), 45)
      assert.strictEqual(yield* limitOf(idle), 20)
    }))

  for (
    const [options, message] of [
      [{ min: 0, max: 10 }, /limit\.min.*1 or more/],
      [{ min: 1.5, max: 10 }, /limit\.min.*whole number/],
      [{ min: 1, max: Infinity }, /limit\.max.*whole number/],
      [{ min: 10, max: 5 }, /limit\.max.*no less than min \(10\)/],
      [{ min: 1, max: 5, initial: NaN }, /limit\.initial.*whole number/]
    ] as const
  ) {
    it.effect(`with bad bounds is a defect that says ${message.source}`, () =>
      Effect.gen(function*() {
        assert.match(yield* defectOf(Bulkhead.make({ name: "db", limit: Limit.adaptive(options) })), message)
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: 3 })
        assert.match(yield* defectOf(bulkhead.resize(Limit.adaptive(options))), message)
        assert.strictEqual(yield* limitOf(bulkhead), 3)
      }))
  }

  it.effect("is ended by resizing to a number, and started by resizing to a Limit", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: Limit.adaptive({ min: 1, max: 200 }) })
      yield* bulkhead.resize(4)
      yield* saturate(bulkhead)
      assert.strictEqual(yield* limitOf(bulkhead), 4)
      yield* bulkhead.resize(Limit.adaptive({ min: 1, max: 200, initial: 30 }))
      assert.strictEqual(yield* limitOf(bulkhead), 30)
      yield* saturate(bulkhead)
      assert.isAtLeast(yield* limitOf(bulkhead), 45)
    }))

  it.effect("is refused by resize when its max does not cover the reservations, as it is by make", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 10, partitions: { pay: { reserved: 6 } } })
      const message = yield* defectOf(bulkhead.resize(Limit.adaptive({ min: 1, max: 5 })))
      assert.match(message, /limit: .*at least the 6 permits that the partitions have reserved/)
      assert.strictEqual(yield* limitOf(bulkhead), 10)
      yield* bulkhead.resize(Limit.adaptive({ min: 1, max: 6 }))
      assert.strictEqual(yield* limitOf(bulkhead), 6)
    }))

  it.effect("does not undo a pause when running calls end", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: Limit.adaptive({ min: 1, max: 200 }) })
      yield* startMany(20, bulkhead(Effect.sleep(50)))
      yield* bulkhead.resize(0)
      yield* TestClock.adjust(50)
      assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "Full")
    }))
})

describe("in a Dependency, an adaptive limit", () => {
  class Search extends Dependency.Service<Search>()("search", {
    timeout: "1 second",
    bulkhead: { limit: Limit.adaptive({ min: 1, max: 200 }) }
  }) {}

  const configured = (env: Record<string, string>) =>
    Layer.provide(Search.layerConfig, ConfigProvider.layer(ConfigProvider.fromEnv({ env })))

  /** The highest of a few readings, as a probe can lower any one of them. */
  const underLoad = Effect.gen(function*() {
    const { bulkhead } = yield* Search
    return Math.max(...yield* Effect.replicateEffect(Effect.andThen(saturate(Search.protect), limitOf(bulkhead)), 2))
  })

  it.effect("shows its present value in the metrics and the status", () =>
    observed(() =>
      Effect.gen(function*() {
        const limit = yield* underLoad
        assert.isAtLeast(limit, 45)
        assert.include(
          yield* PrometheusMetrics.format(),
          `bulkhead_limit{compartment="search",scope="process"} ${limit}\n`
        )
        assert.nestedInclude((yield* Status.snapshot).compartments[0], { "bulkhead.limit": limit })
      }).pipe(Effect.provide(Search.layer))
    ))

  for (
    const [name, value, expected] of [["LIMIT_MAX", "30", 30], ["LIMIT_MIN", "90", 90], ["LIMIT", "12", 12]] as const
  ) {
    it.effect(`ends at ${expected} under SEARCH_BULKHEAD_${name}=${value}`, () =>
      Effect.map(
        Effect.provide(underLoad, configured({ [`SEARCH_BULKHEAD_${name}`]: value })),
        (limit) => assert.strictEqual(limit, expected)
      ))
  }

  it.effect("refuses configured bounds that cross", () =>
    Effect.map(
      Effect.flip(Layer.build(configured({ SEARCH_BULKHEAD_LIMIT_MIN: "300" }))),
      ({ message }) => assert.match(message, /limit\.max.*no less than min \(300\)/)
    ))
})
