import { assert, describe, it } from "@effect/vitest"
import { Duration, Effect, Schedule, Stream } from "effect"
import { Execution, Hedge, Retry, Timeout, Work } from "effect-bulkhead"
import { dependency, finished, inTurn, refused } from "./errors/support.ts"
import { defectOf, resultOf, start } from "./support.ts"

const remaining = Effect.map(Execution.remaining, Duration.toMillis)

it.effect("outside any policy a call is nobody's, and has all the time", () =>
  Effect.gen(function*() {
    assert.deepStrictEqual(yield* Execution.current, {
      call: undefined,
      key: undefined,
      partition: undefined,
      priority: "normal",
      weight: 1,
      attempt: 0,
      remaining: Duration.infinity,
      mayWait: true,
      mayRepeat: false,
      hasHadEffect: false
    })
  }))

it.effect("`remaining` is the time to the earliest deadline, also in a child, but not in detached work", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ timeout: 1000, deadline: 5000, bulkhead: { limit: 1 } })
    assert.strictEqual(yield* finished(api.protect(Effect.delay(remaining, 300))), 700)
    assert.strictEqual(yield* api.with({ deadline: 200 })(remaining), 200)
    assert.strictEqual(yield* remaining.pipe(api.protect, yield* Timeout.make(50)), 50)
    const others = Effect.all([remaining, Work.detach(remaining)], { concurrency: 2 })
    assert.deepStrictEqual(yield* api.protect(others), [1000, Infinity])
  }))

it.effect("each retry and hedge has the next attempt number, in one call, and a nested call starts from 0", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ idempotent: true, retry: { times: 1 }, hedge: { delay: 100 } })
    const nested = yield* dependency({}, "nested")
    const seen: Array<Execution.Execution> = []
    const work = Effect.gen(function*() {
      seen.push(yield* Execution.current)
      assert.strictEqual(yield* nested.protect(Execution.attempt), 0)
      return yield* Effect.delay(Effect.fail("down"), 200)
    })
    assert.strictEqual(yield* finished(resultOf(api.protect(work))), "down")
    assert.deepStrictEqual(seen.map(({ attempt, mayWait }) => [attempt, mayWait]), [
      [0, true],
      [1, false],
      [2, true],
      [3, false]
    ])
    for (const { call } of seen) assert.deepStrictEqual(call, { compartment: "api", id: seen[0].call!.id })
  }))

it.effect("a call knows whether it may be repeated, and whether it has had an effect", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ timeout: 1000, bulkhead: { limit: 1 }, breaker: {}, retry: {} })
    const afterCharge = Effect.andThen(Work.promise(() => Promise.resolve()), Execution.current)
    assert.include(yield* api.protect(Execution.current), { mayRepeat: false, hasHadEffect: false })
    assert.include(yield* api.with({ idempotent: true })(afterCharge), { mayRepeat: true, hasHadEffect: true })
    const second = (first: unknown) =>
      finished(api.with({ idempotent: true })(inTurn(Effect.fail(first), Execution.current).work))
    assert.include(yield* second(refused), { attempt: 1, hasHadEffect: false })
    assert.include(yield* second("down"), { attempt: 1, hasHadEffect: true })
  }))

describe("Execution.with", () => {
  it.effect("keeps what it leaves out, and gives way to a `with` inside it", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ bulkhead: { limit: 5 } })
      const route = Execution.with({ key: 7, priority: "high" })
      assert.include(yield* Execution.current.pipe(Execution.with({ partition: "bulk" }), api.protect, route), {
        key: "7",
        priority: "high",
        partition: "bulk"
      })
      assert.include(yield* Execution.current.pipe(api.with({ key: "own" }), route), { key: "own", priority: "high" })
      assert.include(yield* Execution.current.pipe(Execution.with({ priority: "low" }), api.with({ key: "own" })), {
        key: "own",
        priority: "low"
      })
      assert.include((yield* Stream.runCollect(route.stream(Stream.fromEffect(Execution.current))))[0], { key: "7" })
      assert.include(yield* Execution.current, { key: undefined, priority: "normal" })
    }))

  it.effect("says whose call it is to every dependency inside", () =>
    Effect.gen(function*() {
      const db = yield* dependency({ bulkhead: { limit: 5, perKey: { limit: 1 } } }, "db")
      const api = yield* dependency({})
      const as = (key: string, work: Effect.Effect<void>) => work.pipe(db.protect, api.protect, Execution.with({ key }))
      yield* start(as("a", Effect.never))
      assert.strictEqual(yield* resultOf(as("a", Effect.void)), "KeyFull")
      assert.strictEqual(yield* resultOf(as("b", Effect.void)), "ok")
    }))

  it.effect("names a bad option", () =>
    Effect.gen(function*() {
      const defect = (options: unknown) => defectOf(Execution.with(options as {})(Effect.void))
      assert.include(
        yield* defect({ priority: "urgent" }),
        `Execution.with: priority: expected "high", "normal" or "low"`
      )
      assert.include(yield* defect({ weight: 2 }), `got "weight"`)
    }))
})

describe("stats", () => {
  it.effect("of a retry count calls, retries, recoveries and the retries that were not made", () =>
    Effect.gen(function*() {
      const retry = yield* Retry.make({
        idempotent: false,
        times: 2,
        schedule: Schedule.forever,
        budget: { minimum: 3 }
      })
      const unsent = Effect.fail(refused)
      for (const work of [Effect.void, inTurn(unsent, Effect.void).work, unsent, Effect.fail("down"), unsent]) {
        yield* resultOf(retry(work as Effect.Effect<unknown, unknown>))
      }
      assert.deepStrictEqual(yield* retry.stats, { calls: 5, retries: 3, recovered: 1, withheld: 1, budgetRefusals: 1 })
    }))

  it.effect("of a hedge count calls, hedges, wins and the hedges that were not afforded", () =>
    Effect.gen(function*() {
      const hedge = yield* Hedge.make({ delay: 100, budget: { minimum: 2 } })
      for (const work of [Effect.void, inTurn(Effect.never, Effect.void).work, Effect.sleep(200), Effect.sleep(200)]) {
        yield* finished(hedge(work))
      }
      assert.deepStrictEqual(yield* hedge.stats, { calls: 4, sent: 2, won: 1, budgetRefusals: 1 })
    }))

  it.effect("of a dependency's timeout count attempts, and those of its deadline count calls", () =>
    Effect.gen(function*() {
      const api = yield* dependency({
        timeout: 100,
        deadline: 250,
        idempotent: true,
        retry: { schedule: Schedule.forever }
      })
      yield* api.protect(Effect.void)
      yield* finished(resultOf(api.protect(Effect.never)))
      assert.deepStrictEqual(yield* api.timeout.stats, { calls: 4, timedOut: 2 })
      assert.deepStrictEqual(yield* api.deadline.stats, { calls: 2, timedOut: 1 })
    }))
})
