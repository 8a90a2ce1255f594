// A fiber that a policy resumes runs on the policy's stack, and so does its observer, such as `runCallback`'s `onExit`.
import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { Bulkhead, Dependency, Guard, Hedge, RateLimit, Timeout, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { start, startMany, stateOf } from "../support.ts"

/** Starts a call whose observer throws. */
const startFaulty = <A, E, R>(call: Effect.Effect<A, E, R>) =>
  Effect.map(Effect.context<R>(), (context) => {
    Effect.runCallbackWith(context)(call, { onExit: () => assert.fail("The observer has a fault") })
  })

const queue = { size: 4, maxWait: 100 }

/** Runs a faulty caller and then sound ones, twice, and gives what the sound ones came to. */
const besideFaulty = Effect.fnUntraced(function*<A, E, R>(call: Effect.Effect<A, E, R>) {
  const states: Array<string> = []
  for (let round = 0; round < 2; round++) {
    yield* startFaulty(call)
    const sound = yield* startMany(2, call)
    yield* TestClock.adjust(1000)
    states.push(...sound.map(stateOf))
  }
  return states
})

const all = (state: string) => Array<string>(4).fill(state)

const Hold = Guard.define("hold", { reasons: {}, make: () => ({ decide: () => Guard.wait(Effect.never) }) })
class Held extends Dependency.Service<Held>()("held", { guards: [Hold()], drain: 10 }) {}

describe("a caller whose observer throws affects no other", () => {
  it.effect("that shares its timeout", () =>
    Effect.gen(function*() {
      const timeout = yield* Timeout.make(10)
      assert.deepStrictEqual(yield* besideFaulty(timeout(Effect.never)), all("TimeoutError"))
    }))

  it.effect("that waits for its permit", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue })
      assert.deepStrictEqual(yield* besideFaulty(bulkhead(Effect.sleep(10))), all("ok"))
      assert.strictEqual((yield* bulkhead.stats).active, 0)
    }))

  it.effect("that is woken after it", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue })
      const holder = yield* start(bulkhead(Effect.sleep(10)))
      yield* startFaulty(bulkhead(Effect.void))
      const sound = yield* startMany(3, bulkhead(Effect.void))
      yield* TestClock.adjust(10)
      assert.deepStrictEqual([holder, ...sound].map(stateOf), all("ok"))
    }))

  it.effect("whose wait ends at the same time", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue })
      yield* start(bulkhead(Effect.never))
      assert.deepStrictEqual(yield* besideFaulty(bulkhead(Effect.void)), all("WaitTimeout"))
    }))

  it.effect("that waits for a later turn of a rate limit", () =>
    Effect.gen(function*() {
      const rateLimit = yield* RateLimit.make({ name: "api", limit: 1, window: 10, queue })
      yield* rateLimit(Effect.void)
      yield* startFaulty(rateLimit(Effect.void))
      const sound = yield* startMany(2, rateLimit(Effect.void))
      yield* TestClock.adjust(100)
      assert.deepStrictEqual(sound.map(stateOf), ["ok", "ok"])
    }).pipe(Effect.provide(RateLimit.layerMemory)))

  it.effect("that is hedged at the same time", () =>
    Effect.gen(function*() {
      const hedge = yield* Hedge.make({ delay: 10 })
      const slowOnce = Effect.suspend(() => {
        let attempts = 0
        return hedge(Effect.suspend(() => attempts++ ? Effect.void : Effect.never))
      })
      assert.deepStrictEqual(yield* besideFaulty(slowOnce), all("ok"))
    }))

  it.effect("that reads a Stream under the same policies", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue })
      const timeout = yield* Timeout.make(10)
      const rows = Stream.concat(Stream.fromEffect(Effect.sleep(1)), Stream.never).pipe(timeout.stream, bulkhead.stream)
      assert.deepStrictEqual(yield* besideFaulty(Stream.runDrain(rows)), all("TimeoutError"))
      assert.deepStrictEqual(yield* besideFaulty(Stream.runHead(rows)), all("ok"))
    }))

  it.effect("whose promise shares its bulkhead", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue })
      const call = bulkhead(Work.promise(async () => {}))
      yield* startFaulty(call)
      assert.strictEqual(stateOf(yield* Effect.tap(start(call), Fiber.await)), "ok")
    }))

  it.effect("that a bulkhead's drain refuses or interrupts", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 4, queue, drain: 10 })
      const inScope = Effect.scoped(Effect.andThen(bulkhead.scoped, Effect.never))
      const sound: Array<Fiber.Fiber<unknown, unknown>> = []
      for (const call of [inScope, bulkhead(Effect.never), bulkhead(Effect.void)]) {
        yield* startFaulty(call)
        sound.push(yield* start(call))
      }
      const drain = yield* start(bulkhead.drain)
      yield* TestClock.adjust(10)
      assert.deepStrictEqual([...sound, drain].map(stateOf), ["interrupted", "interrupted", "Closed", "ok"])
    }))

  it.effect("whose end the drain waits for", () =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, drain: 100 })
      const last = yield* start(bulkhead(Effect.sleep(10)))
      yield* startFaulty(bulkhead.drain)
      const drain = yield* start(bulkhead.drain)
      yield* TestClock.adjust(10)
      assert.deepStrictEqual([last, drain].map(stateOf), ["ok", "ok"])
    }))

  it.effect("that waits at a guard when its dependency closes", () =>
    Effect.gen(function*() {
      const held = Held.protect(Effect.void)
      yield* startFaulty(held)
      const sound = yield* start(held)
      const drain = yield* start(Held.drain)
      yield* TestClock.adjust(10)
      assert.deepStrictEqual([sound, drain].map(stateOf), ["Closed", "ok"])
    }).pipe(Effect.provide(Held.layer)))
})
