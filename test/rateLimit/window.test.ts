import { assert, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Layer, Stream } from "effect"
import { Dependency, RateLimit } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { RateLimiter } from "effect/persistence"
import { TestClock } from "effect/testing"
import { inTurn } from "../errors/support.ts"
import { defectOf, heapUsed, resultOf, start, startMany } from "../support.ts"
import { busiest, queue, random } from "./support.ts"

const tenASecond = { limit: 10, window: "1 second", queue } as const

it.effect("of 40 queued calls, 10 start in any second", () =>
  Effect.gen(function*() {
    const limit = yield* RateLimit.make({ name: "api", ...tenASecond })
    yield* limit(Effect.void)
    yield* TestClock.adjust(900)
    const callers = yield* startMany(40, limit(Clock.currentTimeMillis))
    yield* TestClock.adjust(4000)
    assert.strictEqual(busiest([0, ...yield* Fiber.joinAll(callers)], 1000), 10)
  }))

it.effect("10 start in any second when a provider behind a fleet limit stalls for 6 seconds", () =>
  Effect.gen(function*() {
    class Api extends Dependency.Service<Api>()("api", {
      rateLimit: tenASecond,
      fleet: FleetBulkhead.make({ name: "api", limit: 5, queue })
    }) {}
    const starts: Array<number> = []
    const work = Effect.flatMap(Clock.currentTimeMillis, (now) => (starts.push(now), Effect.sleep(6000 - now)))
    yield* Effect.gen(function*() {
      yield* startMany(70, Api.protect(work))
      yield* Effect.repeat(TestClock.adjust(100), { times: 140 })
    }).pipe(Effect.provide(Layer.provide(Api.layer, FleetStore.layerMemory)))
    assert.deepStrictEqual([starts.length, busiest(starts, 1000)], [70, 10])
  }))

it.effect.each([1, 2, 3])(
  "a provider that counts arrivals gets 95% of its tokens and no more: seed %i",
  (seed) =>
    Effect.gen(function*() {
      const next = random(seed)
      const limit = yield* RateLimit.make({
        name: "llm",
        limit: 500,
        window: "1 minute",
        quotas: { tokens: { limit: 200_000, window: "1 minute" } },
        queue
      })
      const [arrivals, amounts]: Array<Array<number>> = [[], []]
      const call = Effect.suspend(() => {
        const used = 500 + Math.floor(next() * 2000)
        return limit.with({ key: Math.floor(next() * 3), cost: { tokens: 2500 } })(Effect.gen(function*() {
          yield* Effect.sleep(Math.floor(next() * 900))
          arrivals.push(yield* Clock.currentTimeMillis)
          amounts.push(used)
          yield* Effect.sleep(2000)
          yield* RateLimit.report({ tokens: used })
        }))
      })
      yield* startMany(50, Effect.forever(call))
      yield* TestClock.adjust("5 minutes")
      assert.isAtMost(busiest(arrivals, 60_000, amounts), 200_000)
      assert.isAtLeast(amounts.reduce((sum, amount) => sum + amount), 0.95 * 5 * 200_000)
    })
)

it.effect("a window begins at the answer, or after the margin, which is longer for the first calls", () =>
  Effect.gen(function*() {
    const startsOf = Effect.fnUntraced(function*(takes: number, margin?: number) {
      const limit = yield* RateLimit.make({ name: "api", limit: 1, window: "1 second", margin, queue })
      const { starts, work } = inTurn(Effect.sleep(takes))
      yield* startMany(3, limit(work))
      yield* TestClock.adjust(5000)
      return starts.map((at) => at - starts[0])
    })
    assert.deepStrictEqual(yield* startsOf(5), [0, 1005, 2010])
    assert.deepStrictEqual(yield* startsOf(500), [0, 1200, 2220])
    assert.deepStrictEqual(yield* startsOf(500, 0), [0, 1000, 2000])
  }))

it.effect("a Stream's first element is its answer", () =>
  Effect.gen(function*() {
    const quotas = { tokens: { limit: 1, window: 1 } }
    const limit = yield* RateLimit.make({ name: "api", limit: 1, window: "1 second", quotas, queue })
    yield* start(Stream.runDrain(limit.stream(Stream.concat(Stream.make(1), Stream.never))))
    const second = yield* start(limit(Clock.currentTimeMillis))
    yield* TestClock.adjust(2000)
    assert.strictEqual(yield* Fiber.join(second), 1000)
  }))

it.effect("the wall clock stepping back changes nothing", () =>
  Effect.gen(function*() {
    const clock = yield* Clock.Clock
    let step = 0
    const stepping: Clock.Clock = Object.create(clock, {
      currentTimeMillisUnsafe: { value: () => clock.currentTimeMillisUnsafe() + step }
    })
    const limit = yield* RateLimit.make({ name: "api", limit: 1, window: "1 second" })
    const call = Effect.provideService(resultOf(limit(Effect.void)), Clock.Clock, stepping)
    yield* call
    step = -60_000
    assert.strictEqual(yield* call, "Exceeded")
    yield* TestClock.adjust(1000)
    assert.strictEqual(yield* call, "ok")
  }))

it.live("a limit of millions remembers no more than a small one", () =>
  Effect.gen(function*() {
    const limit = yield* RateLimit.make({ name: "api", limit: 50_000_000, window: "1 hour" })
    const calls = Effect.replicateEffect(limit(Effect.void), 100_000, { discard: true })
    yield* calls
    const before = heapUsed()
    yield* calls
    assert.isBelow(heapUsed() - before, 400_000)
    assert.strictEqual((yield* limit.stats).admitted, 200_000)
  }))

const twoOfOneName = Effect.gen(function*() {
  const call = Effect.scoped(
    Effect.flatMap(RateLimit.make({ name: "api", limit: 1, window: "1 hour" }), (limit) => resultOf(limit(Effect.void)))
  )
  const first = yield* call
  // Many other names come and go meanwhile.
  for (let index = 0; index < 200; index++) {
    yield* Effect.scoped(RateLimit.make({ name: `other ${index}`, limit: 1, window: 1 }))
  }
  return [first, yield* call]
})

it.effect("rate limits of one name share their turns only through a store", () =>
  Effect.gen(function*() {
    assert.deepStrictEqual(yield* twoOfOneName, ["ok", "ok"])
    assert.deepStrictEqual(yield* Effect.provide(twoOfOneName, RateLimit.layerMemory), ["ok", "Exceeded"])
  }))

it.effect("a store that is merged with the dependency's layer is used too", () =>
  Effect.gen(function*() {
    const rateLimit = { limit: 1, window: "1 hour" } as const
    class Api extends Dependency.Service<Api>()("api", { rateLimit }) {}
    const results = yield* Effect.gen(function*() {
      const other = yield* RateLimit.make({ name: "api", ...rateLimit })
      return [yield* resultOf(other(Effect.void)), yield* resultOf(Api.protect(Effect.void))]
    }).pipe(Effect.provide(Layer.merge(Api.layer, RateLimit.layerMemory)))
    assert.deepStrictEqual(results, ["ok", "Exceeded"])
  }))

it.effect("Effect's RateLimiter in memory is no reason to ask for a store", () =>
  Effect.gen(function*() {
    assert.strictEqual(yield* defectOf(RateLimit.make({ name: "api", limit: 1, window: 1 })), "no defect: ok")
  }).pipe(Effect.provide(Layer.provide(RateLimiter.layer, RateLimiter.layerStoreMemory))))

it.effect.each(["sliding-window", "fixed-window"] as const)(
  "a waiter whose turn has lapsed behind a blocked event loop waits for another (%s)",
  (algorithm) =>
    Effect.gen(function*() {
      const clock = yield* Clock.Clock
      let blocked = 0n
      const monotonicTimeNanosUnsafe = () => clock.monotonicTimeNanosUnsafe() + blocked
      const starts: Array<number> = []
      yield* Effect.gen(function*() {
        const limit = yield* RateLimit.make({ name: "api", limit: 2, window: "1 second", algorithm, queue })
        const call = limit(Effect.sync(() => starts.push(Number(monotonicTimeNanosUnsafe()) / 1e6)))
        const block = Effect.sync(() => blocked += 1_500_000_000n)
        yield* Effect.all([call, call])
        // Both get their turn at once, and the second starts only when the first lets go of the event loop.
        yield* start(Effect.all([call, block, call, call]))
        yield* start(call)
        yield* TestClock.adjust("5 seconds")
      }).pipe(Effect.provideService(Clock.Clock, Object.assign(Object.create(clock), { monotonicTimeNanosUnsafe })))
      assert.deepStrictEqual([starts.length, busiest(starts, 1000)], [6, 2])
    })
)
