import { assert, describe, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Layer, Metric, Option, Scheduler, Schema, Stream } from "effect"
import { Dependency, Hedge, Status } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { defectOf, observed, resultOf, start, startMany, stateOf } from "../support.ts"
import { becomes, join, memoryBackend, queue, statBecomes, token, Wire } from "./support.ts"

/** The test's clock, with a way to move it on that fires no timer. */
const jumpingClock = Clock.clockWith((base) => {
  let offset = 0
  const clock: Clock.Clock = Object.assign(Object.create(base), {
    currentTimeMillisUnsafe: () => base.currentTimeMillisUnsafe() + offset,
    monotonicTimeNanosUnsafe: () => base.monotonicTimeNanosUnsafe() + BigInt(offset) * 1_000_000n
  })
  return Effect.succeed({ clock, jump: (millis: number) => Effect.sync(() => offset += millis) })
})

describe("FleetBulkhead", () => {
  it.effect.each<[object, string]>([
    [{ limit: -1 }, "limit: expected a whole number from 0 to 100,000, got -1"],
    [{ lease: 10 }, "lease: expected a duration from 100 millis to an hour"],
    [{ lease: "Infinity" }, "lease: expected a duration from 100 millis to an hour"],
    [{ whenStoreDown: "allow" }, `whenStoreDown: expected "reject" or { localLimit }, got "allow"`],
    [{ whenStoreDown: { localLimit: 0 } }, "whenStoreDown.localLimit: expected a whole number of 1 or more, got 0"],
    [{ whenStoreDown: { localLimit: 2 } }, "whenStoreDown.localLimit: expected at most limit (1), got 2"],
    [{ leas: 1000 }, `"lease"`]
  ])("names what is wrong with %j", ([options, expected]) =>
    Effect.gen(function*() {
      const message = yield* defectOf(join((yield* memoryBackend).store, options))
      assert.include(message, `Invalid options for fleet bulkhead "api"`)
      assert.include(message, expected)
    }))

  it.effect("every permit comes back, wherever its caller is interrupted", () =>
    Effect.gen(function*() {
      const { store } = yield* memoryBackend
      const [a, b] = [yield* join(store, { limit: 2, queue }), yield* join(store, { limit: 2 })]
      const work = Effect.repeat(Effect.yieldNow, { times: 2 })
      const ways = [
        a(work),
        Effect.scoped(Effect.andThen(a.scoped, work)),
        Stream.runDrain(a.stream(Stream.fromEffect(work)))
      ]
      for (let ops = 3; ops <= 64; ops += ops < 16 ? 1 : 8) {
        for (let turns = 0; turns < 16; turns++) {
          const calls = yield* Effect.forEach(
            ways,
            (way) => Effect.forkChild(Effect.provideService(way, Scheduler.MaxOpsBeforeYield, ops))
          )
          yield* Effect.repeat(Effect.yieldNow, { times: turns })
          yield* Fiber.interruptAll(calls)
          assert.deepInclude(yield* a.stats, { active: 0, queued: 0 })
          yield* Effect.repeat(Effect.yieldNow, { times: 2 })
          assert.strictEqual(yield* resultOf(b(b(Effect.void))), "ok")
        }
      }
    }))

  it.effect("a call inside the only permit is refused as a deadlock", () =>
    Effect.gen(function*() {
      const fleet = yield* join((yield* memoryBackend).store, { queue })
      assert.strictEqual(yield* resultOf(fleet(fleet(Effect.void))), "Deadlock")
    }))

  it.effect("a Stream reads its token, and gives its permit back when it is left", () =>
    Effect.gen(function*() {
      const fleet = yield* join((yield* memoryBackend).store)
      const head = yield* Stream.runHead(fleet.stream(Stream.fromEffectRepeat(token)))
      assert.isAbove(yield* fleet(token), Option.getOrThrow(head))
    }))

  it.effect("a hedge takes a free permit, and never waits for one", () =>
    Effect.gen(function*() {
      const { store } = yield* memoryBackend
      const [a, b] = [yield* join(store, { limit: 3, queue }), yield* join(store, { limit: 3 })]
      const hedge = yield* Hedge.make({ delay: "1 second", budget: false })
      const api = yield* FakeDependency.make()
      yield* start(api.call.pipe(a, hedge))
      yield* TestClock.adjust("2 seconds")
      assert.strictEqual(yield* api.running, 2)
      yield* api.finishAll
      yield* startMany(2, b(Effect.never))
      yield* start(api.call.pipe(a, hedge))
      yield* TestClock.adjust("2 seconds")
      assert.deepInclude(yield* a.stats, { active: 1, queued: 0, rejected: 0 })
    }))

  it.effect("an idle bulkhead on the memory store leaves no timer running", () =>
    Effect.gen(function*() {
      const fleet = yield* join((yield* memoryBackend).store)
      yield* fleet(Effect.void)
      yield* TestClock.adjust("1 second")
      const reports = fleet.wire.delivered.length
      yield* TestClock.adjust("1 hour")
      assert.strictEqual(fleet.wire.delivered.length, reports)
      assert.strictEqual(yield* resultOf(fleet(Effect.void)), "ok")
    }))

  it.effect("a dead process's permit comes back when its lease ends", () =>
    Effect.gen(function*() {
      const { store } = yield* memoryBackend
      const [dead, next] = [yield* join(store), yield* join(store, { queue })]
      yield* start(dead(Effect.never))
      yield* TestClock.adjust(0)
      dead.wire.state = "cut"
      const waiter = yield* start(next(Effect.void))
      yield* TestClock.adjust(9999)
      assert.strictEqual(stateOf(waiter), "pending")
      yield* TestClock.adjust(251)
      assert.strictEqual(stateOf(waiter), "ok")
    }))

  it.effect("no lease ends because the store's clock jumps forward", () =>
    Effect.gen(function*() {
      const { clock, jump } = yield* jumpingClock
      const { store } = yield* Effect.provideService(memoryBackend, Clock.Clock, clock)
      const [holder, other] = [yield* join(store, { limit: 2 }), yield* join(store, { limit: 2, lease: "1 hour" })]
      yield* Effect.all([holder.scoped, other.scoped])
      yield* jump(60_000)
      assert.strictEqual(yield* resultOf(other(Effect.void)), "Full")
    }))

  it.effect("a process that was frozen for longer than its lease goes straight on", () =>
    Effect.flatMap(jumpingClock, ({ clock, jump }) =>
      Effect.gen(function*() {
        const { store } = yield* memoryBackend
        const options = { limit: 2, whenStoreDown: { localLimit: 2 } }
        const [a, b] = [yield* join(store, options), yield* join(store, options)]
        yield* Effect.all([a.scoped, b.scoped])
        yield* jump(600_000)
        assert.isAbove(yield* a(token), 0)
        assert.strictEqual((yield* a.stats).store, "up")
      }).pipe(Effect.provideService(Clock.Clock, clock))))

  it.effect("an outage shows in the status, the metrics and the log, once", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const fleet = yield* join((yield* memoryBackend).store, { description: "The provider allows 1" })
        const call = yield* start(Effect.flip(fleet(Effect.never)))
        yield* statBecomes(fleet, (stats) => stats.active, 1)
        fleet.wire.state = "silent"
        yield* TestClock.adjust(7900)
        assert.strictEqual(stateOf(call), "pending")
        yield* TestClock.adjust(100)
        const error = (yield* Fiber.join(call)) as FleetBulkhead.LeaseLostError
        assert.deepStrictEqual(Schema.encodeSync(FleetBulkhead.LeaseLostError)(error), {
          _tag: "LeaseLostError",
          compartment: "api",
          detail: "no answer in 1s"
        })
        assert.deepInclude((yield* Status.snapshot).compartments[0], {
          scope: "fleet",
          description: "The provider allows 1",
          problems: ["the store cannot be reached: no answer in 1s"]
        })
        const own = (yield* Metric.snapshot).filter(({ id }) => id.startsWith("bulkhead.fleet"))
        assert.deepStrictEqual<unknown>(Object.fromEntries(own.map(({ id, state }) => [id, Object.values(state)[0]])), {
          "bulkhead.fleet.active": 0,
          "bulkhead.fleet.processes": 1,
          "bulkhead.fleet.store.down": 1,
          "bulkhead.fleet.leases.lost.total": 1
        })
        fleet.wire.state = "up"
        yield* TestClock.adjust("2 seconds")
        assert.strictEqual((yield* Status.snapshot).health, "healthy")
        assert.deepStrictEqual(logs, [
          `Warn Fleet bulkhead "api" cannot reach its store, and refuses calls until it can: no answer in 1s`,
          `Warn Fleet bulkhead "api" lost its lease, and interrupted 1 of its calls: no answer in 1s`,
          `Info Fleet bulkhead "api" has reached its store again`
        ])
      })
    ))
})

describe("a Dependency with a fleet", () => {
  class Payments extends Dependency.Service<Payments>()("payments", {
    timeout: "1 minute",
    fleet: FleetBulkhead.make({ name: "payments", limit: 2, drain: "30 seconds" }),
    bulkhead: { limit: 5, drain: "30 seconds" },
    breaker: { minimumCalls: 1 },
    retry: { times: 2 }
  }) {}

  const withPayments = <A, E, R>(test: (wire: Wire) => Effect.Effect<A, E, R>) =>
    observed(() =>
      Effect.flatMap(memoryBackend, ({ store }) => {
        const wire = new Wire()
        return Effect.provide(
          test(wire),
          Layer.provide(Payments.layer, Layer.succeed(FleetStore.FleetStore, wire.to(store)))
        )
      })
    )

  it.effect("is refused by it under its own name, and the work can read its token", () =>
    withPayments(() =>
      Effect.gen(function*() {
        const api = yield* FakeDependency.make()
        assert.isAbove(yield* Payments.protect(token), 0)
        yield* startMany(2, Payments.protect(api.call))
        yield* becomes(api.running, 2)
        assert.isTrue(Payments.refused(yield* Effect.flip(Payments.protect(api.call))))
        yield* api.finishAll
        const { compartments } = yield* Status.snapshot
        assert.sameMembers(compartments.map(({ bulkhead, scope }) => `${scope} ${bulkhead?.limit}`), [
          "fleet 2",
          "process 5"
        ])
      })
    ))

  it.effect("renews its lease while it drains, and has left the fleet when the drain returns", () =>
    withPayments((wire) =>
      Effect.gen(function*() {
        const api = yield* FakeDependency.make()
        const call = yield* start(Payments.protect(api.call))
        yield* becomes(api.running, 1)
        const drain = yield* start(Payments.drain)
        yield* TestClock.adjust("25 seconds")
        assert.strictEqual(yield* resultOf((yield* Payments).fleet(Effect.void)), "Closed")
        assert.deepStrictEqual([stateOf(call), stateOf(drain)], ["pending", "pending"])
        yield* api.finish
        yield* Fiber.join(drain)
        assert.strictEqual(stateOf(call), "ok")
        assert.deepInclude(wire.delivered.at(-1), { held: 0, leaving: true })
      })
    ))

  for (const idempotent of [false, true]) {
    it.effect(`${idempotent ? "retries" : "does not retry"} a lost lease if idempotent is ${idempotent}`, () =>
      withPayments((wire) =>
        Effect.gen(function*() {
          const api = yield* FakeDependency.make()
          const call = yield* start(api.call.pipe(Payments.with({ idempotent })))
          yield* becomes(api.running, 1)
          wire.state = "cut"
          yield* TestClock.adjust("20 seconds")
          const { breaker, fleet } = yield* Payments
          assert.strictEqual(stateOf(call), "LeaseLostError")
          assert.strictEqual((yield* fleet.stats).rejections.StoreDown, idempotent ? 1 : 0)
          assert.strictEqual(yield* breaker.state, "Closed")
        })
      ))
  }
})
