import { assert, describe, it } from "@effect/vitest"
import { Context, Data, Effect, Exit, Fiber, Layer, Schedule, Scope } from "effect"
import { Dependency, Fallback, Policy, Rejection } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { defectOf, resultOf, start, startMany, stateOf } from "./support.ts"

class NoSuchAddress extends Data.TaggedError("NoSuchAddress") {}

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  bulkhead: { limit: 2, queue: { size: 1, maxWait: "100 millis" } },
  breaker: {},
  retry: { times: 2, schedule: Schedule.spaced(10) },
  deadline: "1 minute",
  isFailure: (error) => !(error instanceof NoSuchAddress)
}) {}

class Paused extends Dependency.Service<Paused>()("paused", { bulkhead: { limit: 0 } }) {}

it.effect("each attempt takes its own permit, and an open breaker spends none", () =>
  Effect.gen(function*() {
    const { breaker, bulkhead } = yield* Delivery
    const caller = yield* start(Delivery.with({ idempotent: true })(Effect.fail("down")))
    assert.include(yield* bulkhead.stats, { active: 0, admitted: 1 })
    yield* TestClock.adjust(20)
    assert.strictEqual(stateOf(caller), "down")
    assert.strictEqual(yield* resultOf(Delivery.protect(Effect.void)), "Open")
    assert.include(yield* bulkhead.stats, { admitted: 3, rejected: 0 })
    assert.include(yield* breaker.stats, { rejected: 1 })
  }).pipe(Effect.provide(Delivery.layerWith({ breaker: { minimumCalls: 3 } }))))

it.effect("isFailure speaks for the breaker and the retry alike", () =>
  Effect.gen(function*() {
    assert.strictEqual(yield* resultOf(Delivery.protect(new NoSuchAddress())), "NoSuchAddress")
    assert.include(yield* (yield* Delivery).breaker.stats, { calls: 1, failures: 0 })
  }).pipe(Effect.provide(Delivery.layer)))

it.effect.each([false, true])(
  "`with` decides for one call whether a timeout is retried (default: %s)",
  (idempotent) =>
    Effect.gen(function*() {
      const [usual, special] = [yield* FakeDependency.make(), yield* FakeDependency.make()]
      yield* start(Delivery.protect(usual.call))
      yield* start(Delivery.with({ idempotent: !idempotent })(special.call))
      yield* TestClock.adjust("10 seconds")
      assert.deepStrictEqual([yield* usual.started, yield* special.started], idempotent ? [3, 1] : [1, 3])
    }).pipe(Effect.provide(Delivery.layerWith({ idempotent })))
)

it.effect("an isFailure that lists the work's errors does not hide timeouts from the breaker or the retry", () =>
  Effect.gen(function*() {
    yield* start(Delivery.protect(Effect.never))
    yield* TestClock.adjust("10 seconds")
    assert.include(yield* (yield* Delivery).breaker.stats, { calls: 3, failures: 3 })
  }).pipe(Effect.provide(Delivery.layerWith({ idempotent: true, isFailure: (error) => error === "down" }))))

it.effect("`with` passes partition, key, weight and priority to the bulkhead", () =>
  Effect.gen(function*() {
    yield* start(Delivery.with({ key: "tenant", weight: 2 })(Effect.never))
    assert.include(yield* (yield* Delivery).bulkhead.stats, { active: 2, keys: 1 })
  }).pipe(Effect.provide(Delivery.layer)))

it.effect("`refused` matches its own rejections, and not those of a nested dependency", () =>
  Effect.gen(function*() {
    const later = Fallback.when(Delivery.refused, () => Effect.succeed("later"))
    const nested = yield* Effect.flip(Effect.void.pipe(Paused.protect, Delivery.protect, later))
    assert.isTrue(Rejection.from("paused")(nested))
    yield* Delivery.drain
    assert.strictEqual(yield* Effect.void.pipe(Policy.pipeline(Delivery.protect, later)), "later")
  }).pipe(Effect.provide([Delivery.layer, Paused.layer])))

describe("a deadline", () => {
  class Search extends Dependency.Service<Search>()("search", {
    bulkhead: { limit: 1, queue: { size: 5, maxWait: "Infinity" } },
    breaker: {},
    deadline: 100
  }) {}

  it.effect("with no timeout, counts a running attempt against the breaker, and a queued one not", () =>
    Effect.gen(function*() {
      const provider = yield* FakeDependency.make({ ignoresCancellation: true })
      const callers = yield* startMany(3, Search.protect(provider.call))
      yield* TestClock.adjust(100)
      assert.deepStrictEqual(callers.map(stateOf), Array(3).fill("TimeoutError"))
      assert.include(yield* (yield* Search).breaker.stats, { calls: 1, failures: 1 })
    }).pipe(Effect.provide(Search.layer)))

  it.effect("of an enclosing dependency is never held against it", () =>
    Effect.gen(function*() {
      yield* start(Effect.never.pipe(Search.protect, Delivery.protect))
      yield* TestClock.adjust(50)
      assert.include(yield* (yield* Search).breaker.stats, { calls: 0 })
      assert.include(yield* (yield* Delivery).breaker.stats, { failures: 1 })
    }).pipe(Effect.provide([Search.layer, Delivery.layerWith({ timeout: 50 })])))
})

it.effect("protectAll wraps every Effect of an object or a class, and leaves the rest alone", () =>
  Effect.gen(function*() {
    class Sdk {
      #price = 7
      readonly ping = Effect.void
      readonly orders = { sdk: this, list: () => this.quote(2) }
      readonly regions = new Map([["eu", 1]])
      quote(count: number) {
        return Effect.succeed(count * this.#price)
      }
      twice() {
        return Effect.zipWith(this.quote(1), this.quote(1), (a, b) => a + b)
      }
      format(price: number) {
        return `$${price}`
      }
    }
    const context = yield* Layer.build(Delivery.layer)
    const sdk = yield* Effect.provide(Delivery.protectAll(new Sdk()), context)
    assert.deepStrictEqual([yield* sdk.quote(3), yield* sdk.twice(), sdk.format(1)], [21, 14, "$1"])
    yield* sdk.ping
    assert.deepStrictEqual([yield* sdk.orders.list(), sdk.orders.sdk === sdk, sdk.regions.get("eu")], [14, true, 1])
    assert.include(yield* Context.get(context, Delivery).bulkhead.stats, { admitted: 4 })
  }))

it.effect("provided over its client, it drains before the client closes", () =>
  Effect.gen(function*() {
    const order: Array<string> = []
    const note = (what: string) => Effect.sync(() => order.push(what))
    const client = Layer.effectDiscard(Effect.addFinalizer(() => note("client closed")))
    const layer = Delivery.layerWith({ bulkhead: { drain: "5 seconds" } }).pipe(Layer.provideMerge(client))
    const scope = yield* Scope.make()
    const context = yield* Layer.buildWithScope(layer, scope)
    yield* start(Effect.provide(Delivery.protect(Effect.delay(note("call ended"), 1000)), context))
    const closing = yield* start(Scope.close(scope, Exit.void))
    yield* TestClock.adjust(1000)
    yield* Fiber.join(closing)
    assert.deepStrictEqual(order, ["call ended", "client closed"])
  }))

it.effect("a Schedule's services come from the layer, not from each call", () =>
  Effect.gen(function*() {
    class Seen extends Context.Service<Seen, Array<unknown>>()("Seen") {}
    const schedule = Schedule.tap(Schedule.recurs(1), ({ input }) => Seen.useSync((seen) => void seen.push(input)))
    class Mail extends Dependency.Service<Mail>()("mail", { retry: { schedule }, idempotent: true }) {}
    const seen: Array<unknown> = []
    yield* Effect.ignore(
      Effect.provide(Mail.protect(Effect.fail("down")), Layer.provide(Mail.layer, Layer.succeed(Seen, seen)))
    )
    assert.deepStrictEqual(seen, ["down"])
  }))

it.effect("layerWith keeps the fields that it does not name, and cannot add a policy", () =>
  Effect.gen(function*() {
    const layer = Delivery.layerWith({ bulkhead: { limit: 0, queue: { size: 2 } } })
    const results = yield* Effect.provide(
      Effect.tap(startMany(3, Delivery.protect(Effect.void)), TestClock.adjust(100)),
      layer
    )
    assert.deepStrictEqual(results.map(stateOf), ["WaitTimeout", "WaitTimeout", "Full"])
    assert.include(yield* defectOf(Layer.build(Paused.layerWith({ breaker: {} } as any))), "has no breaker in its code")
  }))
