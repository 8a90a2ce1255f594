import { assert, describe, it } from "@effect/vitest"
import { Cause, Clock, Deferred, Duration, Effect, Exit, Fiber, Scope, Stream } from "effect"
import { Bulkhead, Dependency, Policy, Status, Timeout, Work } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { observed, resultOf, start, startMany, stateOf } from "../support.ts"

/** Ways for `work` to go on after its caller is interrupted. */
const stubborn: Record<string, (work: Effect.Effect<void, unknown>) => Effect.Effect<unknown, unknown>> = {
  "a promise": (work) => Effect.contextWith((context) => Work.promise(() => Effect.runPromiseWith(context)(work))),
  "an uninterruptible region": Effect.uninterruptible,
  "a slow finalizer": (work) => Effect.ensuring(Effect.never, Effect.ignore(work)),
  "a child fiber": (work) => Effect.andThen(start(Effect.uninterruptible(work)), Effect.never)
}

const cases = Object.keys(stubborn).flatMap((kind) =>
  ["inside", "outside"].flatMap((side) => [false, true].map((abandon) => ({ kind, side, abandon })))
)

it.effect.each(cases)(
  "a limit of 8 holds for $kind, with the timeout $side (abandon: $abandon)",
  ({ abandon, kind, side }) =>
    Effect.gen(function*() {
      const timeout = yield* Timeout.make(20, { abandon })
      const bulkhead = yield* Bulkhead.make({ name: "provider", limit: 8 })
      const protect = side === "inside" ? Policy.pipeline(timeout, bulkhead) : Policy.pipeline(bulkhead, timeout)
      const provider = yield* FakeDependency.make()
      const call = Effect.timed(resultOf(protect(stubborn[kind](provider.call))))
      const callers = []
      for (let wave = 0; wave < 10; wave++) {
        callers.push(...yield* startMany(8, call))
        yield* TestClock.adjust(50)
      }
      assert.include(yield* bulkhead.stats, { active: 8, abandoned: 8, timedOut: 8, rejected: 72 })
      yield* provider.finishAll
      const results = (yield* Fiber.joinAll(callers)).map(([time, result]) =>
        `${result} ${Duration.toMillis(time)} millis`
      )
      const leftAfter = abandon || kind === "a promise" ? 20 : 500
      assert.deepStrictEqual([...new Set(results)], [`TimeoutError ${leftAfter} millis`, "Full 0 millis"])
      assert.strictEqual(yield* provider.peak, 8)
      assert.include(yield* bulkhead.stats, { active: 0, abandoned: 0 })
    })
)

it.effect("work that a timeout left behind keeps the permit around it, with other steps in between", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
    const timeout = yield* Timeout.make(10, { abandon: true })
    const caller = yield* start(Effect.sleep(100).pipe(Effect.uninterruptible, timeout, Effect.ignore, bulkhead))
    yield* TestClock.adjust(10)
    const stats = yield* bulkhead.stats
    yield* TestClock.adjust(90)
    assert.include(stats, { active: 1, abandoned: 1, succeeded: 1 })
    assert.strictEqual(stateOf(caller), "ok")
    assert.include(yield* bulkhead.stats, { active: 0, abandoned: 0 })
  }))

it.effect("children end with the call, and keep its permit until they have", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
    const caller = yield* start(bulkhead(start(Effect.ensuring(Effect.never, Effect.sleep(100)))))
    yield* TestClock.adjust(99)
    assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "Full")
    yield* TestClock.adjust(1)
    assert.strictEqual(stateOf(caller), "ok")
  }))

it.effect("a promise cut off by Effect's own timeout keeps every enclosing permit, however it was taken", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 4 })
    const provider = yield* FakeDependency.make({ ignoresCancellation: true })
    const call = Effect.ignore(Effect.timeout(provider.call, 10))
    const callers = [
      yield* start(bulkhead(bulkhead(call))),
      yield* start(Effect.scoped(Effect.andThen(bulkhead.scoped, call))),
      yield* start(Stream.runDrain(bulkhead.stream(Stream.fromEffect(call))))
    ]
    yield* TestClock.adjust(10)
    assert.deepStrictEqual(callers.map(stateOf), ["ok", "ok", "ok"])
    assert.include(yield* bulkhead.stats, { active: 4, abandoned: 4 })
    yield* provider.finishAll
    assert.include(yield* bulkhead.stats, { active: 0, abandoned: 0 })
  }))

it.effect("a detached fiber is counted only while it uses Work.hold", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 3 })
    const inBackground = (job: Effect.Effect<void>) => bulkhead(Effect.forkDetach(job, { startImmediately: true }))
    const held = Effect.scoped(Effect.andThen(Work.hold, Effect.sleep(10)))
    yield* inBackground(Effect.sleep(10))
    yield* inBackground(Work.detach(held))
    yield* inBackground(held)
    assert.include(yield* bulkhead.stats, { active: 1, abandoned: 0 })
    yield* TestClock.adjust(10)
    assert.include(yield* bulkhead.stats, { active: 0 })
  }))

it.effect("a hold taken after the permit went back does not release it twice", () =>
  Effect.gen(function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
    yield* bulkhead(Effect.forkDetach(Effect.delay(Effect.scoped(Work.hold), 10)))
    yield* start(bulkhead(Effect.never))
    yield* TestClock.adjust(10)
    assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "Full")
  }))

it.effect("a hung dependency is full, then stuck and degraded, while its route keeps answering", () =>
  observed(({ logs }) => {
    class Delivery extends Dependency.Service<Delivery>()("delivery", { timeout: 100, bulkhead: { limit: 8 } }) {}
    return Effect.gen(function*() {
      const route = yield* Bulkhead.make({ name: "route", limit: 8 })
      const { bulkhead } = yield* Delivery
      const provider = yield* FakeDependency.make({ ignoresCancellation: true })
      const request = route(resultOf(Delivery.protect(provider.call)))
      const first = yield* startMany(8, request)
      yield* TestClock.adjust(100)
      assert.deepStrictEqual(yield* Fiber.joinAll(first), Array(8).fill("TimeoutError"))
      assert.strictEqual(yield* request, "Full")
      yield* TestClock.adjust(59_999)
      assert.strictEqual((yield* Status.snapshot).health, "healthy")
      yield* TestClock.adjust("1 hour")
      assert.include(yield* bulkhead.stats, { active: 8, abandoned: 8, stuck: 8 })
      assert.deepStrictEqual((yield* Status.snapshot).compartments.map((c) => c.health), ["degraded", "healthy"])
      assert.strictEqual(logs.filter((line) => line.includes("stuck")).length, 8)
      assert.include(yield* route.stats, { active: 0 })
      yield* provider.finishAll
      assert.include(yield* bulkhead.stats, { active: 0, abandoned: 0, stuck: 0 })
    }).pipe(Effect.provide(Delivery.layer))
  }))

describe("abandoned work", () => {
  it.effect("its late result is an event, and its defect is logged, unless it is the abort that we asked for", () =>
    observed(({ events, logs }) =>
      Effect.gen(function*() {
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: 4 })
        const timeout = yield* Timeout.make(10, { abandon: true })
        const release = yield* Deferred.make<void>()
        const later = () => Effect.runPromise(Deferred.await(release))
        const works = [
          Work.promise((signal) =>
            new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))
          ),
          Work.promise(() => later().then(() => "late")),
          Work.promise(() => later().then(() => Promise.reject(new Error("lost")))),
          Effect.ensuring(Effect.never, Effect.delay(Effect.die("bug"), 5))
        ]
        for (const work of works) yield* start(bulkhead(timeout(work)))
        yield* TestClock.adjust(15)
        yield* Deferred.succeed(release, undefined)
        const late = (yield* events).flatMap((event) => event._tag === "LateResult" ? [event.exit] : [])
        assert.lengthOf(late, 4)
        assert.deepInclude(late, Exit.succeed("late"))
        assert.deepStrictEqual(logs, Array(2).fill(`Error Work in "db" died after it was interrupted`))
      })
    ))

  it.effect("work that is interrupted in the middle of a step, and then stops at once, has no late result", () =>
    observed(({ events }) =>
      Effect.gen(function*() {
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
        const work = Effect.andThen(Effect.delay(Effect.sync(() => caller.interruptUnsafe()), 5), Effect.never)
        const caller: Fiber.Fiber<unknown, unknown> = yield* start(bulkhead(work))
        yield* TestClock.adjust(5)
        assert.strictEqual(stateOf(caller), "interrupted")
        assert.notInclude((yield* events).map(({ _tag }) => _tag), "LateResult")
      })
    ))
})

describe("the work runs as its caller would", () => {
  it.effect("with the caller's span and services", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
      const scope = yield* Scope.Scope
      const [span, inner] = yield* Effect.withSpan(bulkhead(Effect.all([Effect.currentSpan, Scope.Scope])), "request")
      assert.strictEqual(span.name, "request")
      assert.strictEqual(inner, scope)
    }))

  it.effect("an uninterruptible caller gets its result, through interruption and drain alike", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2 })
      const timeout = yield* Timeout.make("1 second")
      const results: Array<number> = []
      const work = Effect.delay(Clock.currentTimeMillis, 100)
      for (const call of [bulkhead(work), bulkhead(timeout(work))]) {
        const caller = yield* start(Effect.uninterruptible(Effect.map(call, (time) => results.push(time))))
        caller.interruptUnsafe()
      }
      yield* bulkhead.drain
      yield* TestClock.adjust(100)
      assert.deepStrictEqual(results, [100, 100])
    }))

  it.effect("work that a masked caller restored can be interrupted", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
      const caller = yield* start(Effect.uninterruptibleMask((restore) => bulkhead(restore(Effect.never))))
      yield* Fiber.interrupt(caller)
      assert.include(yield* bulkhead.stats, { active: 0, interrupted: 1 })
    }))
})

describe("Work.tryPromise", () => {
  it.effect("maps a rejection and a throw as Effect.tryPromise does, and frees the permit", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
      const boom = () => {
        throw new Error("boom")
      }
      assert.strictEqual(yield* resultOf(bulkhead(Work.tryPromise({ try: boom, catch: () => "mapped" }))), "mapped")
      assert.strictEqual(yield* resultOf(bulkhead(Work.tryPromise({ try: boom, catch: boom }))), "died")
      assert.strictEqual(yield* resultOf(bulkhead(Work.promise(() => Promise.reject(new Error("no"))))), "died")
      assert.isTrue(
        Cause.isUnknownError(yield* Effect.flip(bulkhead(Work.tryPromise(() => Promise.reject(new Error("no"))))))
      )
      assert.include(yield* bulkhead.stats, { active: 0, failed: 4 })
    }))
})
