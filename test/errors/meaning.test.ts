import { assert, describe, it } from "@effect/vitest"
import { Data, Effect } from "effect"
import { CircuitBreaker, Fallback, Limit, Retry, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { defectOf, resultOf, start } from "../support.ts"
import { dependency, duplicateKey, finished, inTurn, refused, reset, tooManyRequests } from "./support.ts"

class NotFound extends Data.TaggedError("NotFound") {}

const notFound = Work.tryPromise(() => Promise.reject(new NotFound()))

it.effect("ten duplicate keys are not retried, and leave the breaker closed", () =>
  Effect.gen(function*() {
    const db = yield* dependency({ idempotent: true, breaker: {}, retry: {} })
    const { starts, work } = inTurn(Effect.fail(duplicateKey))
    for (let insert = 0; insert < 10; insert++) yield* finished(Effect.flip(db.protect(work)))
    assert.include(yield* db.breaker.stats, { state: "Closed", failures: 0 })
    assert.lengthOf(starts, 10)
  }))

it.effect("a second of 429s leaves the breaker closed, and every call goes through afterwards", () =>
  Effect.gen(function*() {
    const llm = yield* dependency({ breaker: {}, retry: {} })
    const ask = Effect.clockWith((clock) =>
      clock.currentTimeMillisUnsafe() < 1000 ? Effect.fail(tooManyRequests(1000)) : Effect.void
    )
    const callers = yield* start(Effect.replicateEffect(resultOf(llm.protect(ask)), 40, { concurrency: 40 }))
    yield* TestClock.adjust(2000)
    assert.include(yield* llm.breaker.stats, { state: "Closed", failures: 0 })
    assert.deepInclude(callers.pollUnsafe(), { value: Array(40).fill("ok") })
  }))

it.effect("a refused connection counts against the breaker, although it is safe to retry", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ breaker: {}, retry: {} })
    yield* finished(Effect.flip(api.protect(Effect.fail(refused))))
    assert.include(yield* api.breaker.stats, { calls: 3, failures: 3 })
  }))

const judges = {
  isFailure: { isFailure: (error: unknown) => !(error instanceof NotFound) },
  classify: { classify: (error: unknown) => error instanceof NotFound ? "answer" as const : undefined }
}

describe.each(Object.entries(judges))("what a promise threw is an answer by %s", (_, judge) => {
  it.effect("to a dependency's retry and breaker", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ ...judge, idempotent: true, breaker: {}, retry: {} })
      const { starts, work } = inTurn(notFound)
      for (let call = 0; call < 20; call++) yield* finished(Effect.flip(api.protect(work)))
      assert.include(yield* api.breaker.stats, { state: "Closed", failures: 0 })
      assert.lengthOf(starts, 20)
    }))

  it.effect("to a retry and a breaker that stand alone", () =>
    Effect.gen(function*() {
      const breaker = yield* CircuitBreaker.make({ ...judge, name: "api" })
      const { starts, work } = inTurn(notFound)
      yield* finished(Effect.flip(work.pipe(breaker, yield* Retry.make({ ...judge, idempotent: true }))))
      assert.include(yield* breaker.stats, { calls: 1, failures: 0 })
      assert.lengthOf(starts, 1)
    }))

  it.effect("to the hedge, which sends no further attempt", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ ...judge, idempotent: true, hedge: { delay: 1500, times: 3 } })
      const { starts, work } = inTurn(Effect.delay(notFound, 10_000), notFound)
      yield* finished(Effect.flip(api.protect(work)))
      assert.lengthOf(starts, 2)
    }))

  it.effect("to the adaptive limit", () =>
    Effect.gen(function*() {
      const outcomes: Array<string> = []
      const algorithm = (): Limit.Algorithm => ({ limit, outcome }) => (outcomes.push(outcome), limit)
      const api = yield* dependency({ ...judge, bulkhead: { limit: { min: 1, max: 10, algorithm } } })
      for (const work of [notFound, Effect.fail(duplicateKey), Effect.fail(reset)]) {
        yield* Effect.flip(api.protect<never, unknown, never>(work))
      }
      assert.deepStrictEqual(outcomes, ["succeeded", "succeeded", "failed"])
    }))

  it.effect("to a lastGood around the dependency, however the error is mapped on the way", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ ...judge, bulkhead: { limit: 1 } })
      const outer = yield* dependency({ timeout: 1000 }, "outer")
      const lastGood = yield* Fallback.lastGood<void>({ maxEntries: 1, maxAge: "1 hour" })
      for (const map of [(error: unknown) => error, () => "mapped"]) {
        const read = (work: Effect.Effect<void, unknown>) =>
          resultOf(work.pipe(api.protect, Effect.mapError(map), outer.protect, lastGood("a")))
        assert.deepStrictEqual([yield* read(Effect.void), yield* read(Effect.fail(reset))], ["ok", "ok"])
        assert.notInclude([yield* read(notFound), yield* read(Effect.fail(reset))], "ok")
      }
    }))

  it.effect("to a retry around the dependency", () =>
    Effect.gen(function*() {
      const api = yield* dependency(judge)
      const { starts, work } = inTurn(notFound)
      yield* finished(Effect.flip(work.pipe(api.protect, yield* Retry.make({ idempotent: true }))))
      assert.lengthOf(starts, 1)
    }))
})

it.effect("`while` gets what a promise threw", () =>
  Effect.gen(function*() {
    const retry = yield* Retry.make({ idempotent: true, while: (error) => !(error instanceof NotFound) })
    const { starts, work } = inTurn(notFound)
    yield* finished(Effect.flip(retry(work)))
    assert.lengthOf(starts, 1)
  }))

it.effect("classify overrides the built-in verdict, and can make an SDK's error safe to retry", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ retry: {}, classify: (error) => error === refused ? "failure" : "unsent" })
    const [known, own] = [inTurn(Effect.fail(refused)), inTurn(notFound)]
    for (const { work } of [known, own]) yield* finished(Effect.flip(api.protect(work)))
    assert.deepStrictEqual([known.starts.length, own.starts.length], [1, 3])
  }))

it.effect("a classify that calls everything unsent does not repeat a call that timed out", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ timeout: 100, retry: {}, classify: () => "unsent" })
    const { starts, work } = inTurn(Effect.never)
    assert.strictEqual(yield* finished(resultOf(api.protect(work))), "TimeoutError")
    assert.lengthOf(starts, 1)
  }))

it.effect("a classify that returns no verdict is a defect that names it, and keeps no permit", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ bulkhead: { limit: 1 }, retry: {}, classify: () => "retry" as never })
    assert.match(yield* defectOf(api.protect(notFound)), /^classify: expected "answer".* got "retry"/)
    assert.include(yield* api.bulkhead.stats, { active: 0, admitted: 1 })
  }))
