import { assert, describe, it } from "@effect/vitest"
import { Cause, Clock, Effect, Fiber, Schedule, Scheduler } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Retry, Timeout, Work } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { execFileSync } from "node:child_process"
import { resultOf, start, stateOf } from "./support.ts"

it.effect("each call fails with Effect's TimeoutError exactly at its own time", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make("2 seconds", { name: "delivery" })
    const call = Effect.zip(Effect.flip(timeout(Effect.never)), Clock.currentTimeMillis)
    const calls = yield* Effect.forEach([0, 1, 150, 1999, 5000], (at) => start(Effect.delay(call, at)))
    yield* TestClock.adjust("1 minute")
    const results = yield* Fiber.joinAll(calls)
    assert.deepStrictEqual(results.map(([, at]) => at), [2000, 2001, 2150, 3999, 7000])
    assert.isTrue(Cause.isTimeoutError(results[0][0]))
    assert.strictEqual(results[0][0].message, `Call to "delivery" timed out after 2s`)
  }))

it.effect("an uninterruptible write ends before its caller's rollback starts", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make(10)
    const order: Array<string> = []
    const write = Effect.uninterruptible(Effect.delay(Effect.sync(() => order.push("write")), 100))
    const transaction = yield* start(Effect.onError(timeout(write), () => Effect.sync(() => order.push("rollback"))))
    yield* TestClock.adjust(100)
    assert.deepStrictEqual(order, ["write", "rollback"])
    assert.strictEqual(stateOf(transaction), "TimeoutError")
  }))

it.effect("only the call that timed out has its signal aborted", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make(10)
    const signals: Array<AbortSignal> = []
    const call = (result: Promise<void>) => timeout(Work.promise((signal) => (signals.push(signal), result)))
    yield* start(call(new Promise(() => {})))
    yield* call(Promise.resolve())
    yield* TestClock.adjust(10)
    yield* call(Promise.resolve())
    yield* TestClock.adjust(10)
    assert.deepStrictEqual(signals.map((signal) => signal.aborted), [true, false, false])
  }))

it.effect("it fires inside an uninterruptible region", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make(10)
    const caller = yield* start(Effect.uninterruptible(timeout(Effect.never)))
    yield* TestClock.adjust(10)
    assert.strictEqual(stateOf(caller), "TimeoutError")
  }))

it.live("it follows its caller's clock, whichever it was made with", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make("1 hour")
    yield* timeout(Effect.sleep(1))
    const caller = yield* Effect.provide(
      Effect.tap(start(timeout(Effect.never)), TestClock.adjust("1 hour")),
      TestClock.layer()
    )
    assert.strictEqual(stateOf(caller), "TimeoutError")
  }))

it("idle policies let the process exit, even when their Scope is never closed", () => {
  const program = `
    import { Effect, Scope } from "effect"
    import { Bulkhead, Timeout } from "./src/index.ts"
    await Effect.runPromise(Scope.provide(Effect.gen(function*() {
      const timeout = yield* Timeout.make("1 hour")
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: "1 hour" } })
      for (const millis of [150, 1]) {
        yield* Effect.replicateEffect(Effect.sleep(millis).pipe(timeout, bulkhead), 2, { concurrency: 2 })
      }
    }), Scope.makeUnsafe()))
    console.log("done")`
  const args = ["--import", "tsx", "--input-type=module", "--eval", program]
  assert.strictEqual(execFileSync(process.execPath, args, { encoding: "utf8", timeout: 50_000 }), "done\n")
})

describe("a deadline travels with the call", () => {
  class Queued extends Dependency.Service<Queued>()("queued", { bulkhead: { limit: 1 } }) {}
  class Timed extends Dependency.Service<Timed>()("timed", { timeout: "1 second", breaker: { minimumCalls: 1 } }) {}

  /** Gives a test the means to let time pass while no timer can fire, as in a blocked event loop. */
  const withStall = <A, E, R>(test: (stall: (millis: number) => Effect.Effect<void>) => Effect.Effect<A, E, R>) =>
    Clock.clockWith((clock) => {
      let lost = 0n
      const monotonicTimeNanosUnsafe = () => clock.monotonicTimeNanosUnsafe() + lost
      return test((millis) => Effect.sync(() => void (lost += BigInt(millis * 1e6)))).pipe(
        Effect.provideService(Clock.Clock, Object.assign(Object.create(clock), { monotonicTimeNanosUnsafe }))
      )
    })

  it.effect("a call whose deadline has passed never starts, and is not held against the breaker", () =>
    withStall((stall) => Effect.gen(function*() {
      const deadline = yield* Timeout.make(10)
      const provider = yield* FakeDependency.make()
      const results: Array<string> = []
      const calls = Effect.forEach(
        [Queued.protect, Timed.protect],
        (protect) =>
          Effect.map(
            resultOf(protect(provider.call) as Effect.Effect<void, unknown, Queued | Timed>),
            (r) => results.push(r)
          )
      )
      const route = yield* Bulkhead.make({ name: "route", limit: 1 })
      yield* deadline(route(Effect.andThen(stall(20), calls)))
      assert.deepStrictEqual(results, ["DeadlinePassed", "TimeoutError"])
      assert.strictEqual(yield* provider.started, 0)
      assert.strictEqual(yield* (yield* Timed).breaker.state, "Closed")
    })).pipe(Effect.provide([Queued.layer, Timed.layer])))

  it.effect("nor does one whose deadline passed in the queue", () =>
    withStall((stall) => Effect.gen(function*() {
      const deadline = yield* Timeout.make(10)
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: "Infinity" } })
      const holder = yield* start(bulkhead(Effect.never))
      yield* start(deadline(bulkhead(Effect.void)))
      yield* Effect.andThen(stall(20), Fiber.interrupt(holder))
      const stats = yield* bulkhead.stats
      assert.include(stats, { active: 0, admitted: 1 })
      assert.strictEqual(stats.rejections.DeadlinePassed, 1)
    })))

  it.effect.each([false, true])(
    "an uninterruptible region that outlasts it runs to its end, and so does the rollback after it (no yields: %s)",
    (preventYield) =>
      Effect.gen(function*() {
        const deadline = yield* Timeout.make(10)
        const steps: Array<string> = []
        const step = (name: string) => Queued.protect(Effect.sync(() => steps.push(name)))
        const transfer = Effect.uninterruptible(Effect.all([step("debit"), Effect.sleep(20), step("credit")]))
        const callers = yield* Effect.forEach(
          [transfer, Effect.never],
          (work) =>
            Effect.ensuring(work, Effect.orDie(step("rollback"))).pipe(
              deadline,
              Effect.provideService(Scheduler.PreventSchedulerYield, preventYield),
              start
            )
        )
        yield* TestClock.adjust(20)
        assert.deepStrictEqual(steps, ["debit", "rollback", "credit", "rollback"])
        assert.deepStrictEqual(callers.map(stateOf), ["TimeoutError", "TimeoutError"])
      }).pipe(Effect.provide(Queued.layer))
  )

  it.effect("no retry sleeps past it, however deep it is", () =>
    Effect.gen(function*() {
      const deadline = yield* Timeout.make(250)
      const slow = yield* CircuitBreaker.make({ name: "db", slowCall: { duration: 1, rate: 1 } })
      const retry = yield* Retry.make({ idempotent: true, times: 9, schedule: Schedule.spaced(100) })
      let attempts = 0
      const work = Effect.failSync(() => ({ _tag: "Busy", attempt: ++attempts }))
      const caller = yield* start(work.pipe(retry, slow, Queued.protect, deadline))
      yield* TestClock.adjust(200)
      assert.strictEqual(stateOf(caller), "Busy")
      assert.strictEqual(attempts, 3)
    }).pipe(Effect.provide(Queued.layer)))

  it.effect("it does not refuse the rollback that it causes, however that is nested or delayed", () =>
    Effect.gen(function*() {
      const deadline = yield* Timeout.make(10)
      const route = yield* Bulkhead.make({ name: "route", limit: 9 })
      const results: Array<string> = []
      const rollback = Effect.map(
        resultOf(Queued.protect(Timed.protect(Effect.void))),
        (result) => results.push(result)
      )
      const write = Timed.protect(Effect.uninterruptible(Effect.sleep(15)))
      for (const cleanUp of [rollback, Effect.delay(rollback, 5), Effect.ignore(Effect.timeout(rollback, 5))]) {
        yield* start(deadline(Effect.ensuring(Effect.never, cleanUp)))
        yield* start(deadline(route(Effect.acquireUseRelease(Effect.void, () => write, () => cleanUp))))
      }
      yield* TestClock.adjust(20)
      assert.deepStrictEqual(results, Array(6).fill("ok"))
    }).pipe(Effect.provide([Queued.layer, Timed.layer])))

  it.effect("a background fiber is free of it once the call has ended, and detached work always is", () =>
    Effect.gen(function*() {
      const deadline = yield* Timeout.make(10)
      const call = Queued.protect(Effect.void)
      const background = yield* deadline(Effect.forkDetach(Effect.delay(call, 20)))
      yield* start(deadline(Effect.uninterruptible(Effect.delay(Work.detach(call), 15))))
      yield* TestClock.adjust(20)
      assert.strictEqual(stateOf(background), "ok")
      assert.include(yield* (yield* Queued).bulkhead.stats, { succeeded: 2, rejected: 0 })
    }).pipe(Effect.provide(Queued.layer)))
})
