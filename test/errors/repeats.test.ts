import { assert, describe, it } from "@effect/vitest"
import { Cause, Effect, Random, Schedule } from "effect"
import { Bulkhead, Hedge, Retry, Work } from "effect-bulkhead"
import { SqlError } from "effect/sql"
import { TestClock } from "effect/testing"
import { observed, resultOf, start } from "../support.ts"
import { dependency, duplicateKey, finished, inTurn, networkError, refused, reset, tooManyRequests } from "./support.ts"

const throws = (error: unknown) => Work.tryPromise(() => Promise.reject(error))
const charge = Work.promise(() => Promise.resolve())
const errorOf = <A, E, R>(call: Effect.Effect<A, E, R>) => finished(Effect.flip(call))
const sqlError = (reason: SqlError.SqlErrorReason) => Effect.fail(new SqlError.SqlError({ reason }))

describe("work that is not idempotent", () => {
  const endings: Record<string, readonly [Effect.Effect<unknown, unknown>, number]> = {
    "a connection that drops after COMMIT": [sqlError(new SqlError.ConnectionError({ cause: reset })), 1],
    "an SDK's ETIMEDOUT": [throws(networkError("ETIMEDOUT")), 1],
    "an SDK's own error around a reset": [throws(new Error("Connection error", { cause: reset })), 1],
    "an error that nobody knows": [Effect.fail("down"), 1],
    "a database that refuses the connection": [sqlError(new SqlError.ConnectionError({ cause: refused })), 3],
    "an ETIMEDOUT while connecting": [throws(networkError("ETIMEDOUT", "connect")), 3],
    "a serialization failure": [sqlError(new SqlError.SerializationError({ cause: "40001" })), 3],
    "a 429": [Effect.fail(tooManyRequests()), 3]
  }
  for (const [ending, [attempt, runs]] of Object.entries(endings)) {
    it.effect(`runs ${runs === 1 ? "once" : "again"} after ${ending}`, () =>
      Effect.gen(function*() {
        const api = yield* dependency({ timeout: "1 minute", bulkhead: { limit: 1 }, breaker: {}, retry: {} })
        for (const policy of [api.protect, yield* Retry.make({ idempotent: false })]) {
          const { starts, work } = inTurn(attempt)
          yield* errorOf(policy(work))
          assert.lengthOf(starts, runs)
        }
      }))
  }

  it.effect("is not repeated because `while` accepts its error", () =>
    Effect.gen(function*() {
      const { starts, work } = inTurn(Effect.fail(reset))
      yield* errorOf((yield* Retry.make({ idempotent: false, while: () => true }))(work))
      assert.lengthOf(starts, 1)
    }))

  it.effect.each([["unsent", refused], ["throttled", tooManyRequests()]] as const)(
    "is not repeated after a step that was %s, if an earlier step may have taken effect",
    ([, error]) =>
      Effect.gen(function*() {
        const [api, ledger] = [yield* dependency({ retry: {} }), yield* dependency({}, "ledger")]
        const db = yield* Bulkhead.make({ name: "db", limit: 1 })
        const runsAfter = Effect.fnUntraced(function*(earlier: Effect.Effect<unknown, unknown>) {
          const { starts, work } = inTurn(Effect.andThen(earlier, throws(error)))
          yield* errorOf(api.protect(work))
          return starts.length
        })
        const effects = {
          promise: charge,
          bulkhead: db(Effect.void),
          dependency: ledger.protect(Effect.void),
          ignoredReset: Effect.ignore(throws(reset)),
          ignoredResetOfDependency: Effect.ignore(ledger.protect(Effect.fail(reset))),
          abandoned: Effect.timeoutOption(Work.promise(() => new Promise(() => {})), 10),
          stillRunning: start(Work.promise(() => new Promise(() => {}))),
          stillRunningInDependency: start(ledger.protect(Effect.sleep("1 minute")))
        }
        for (const [name, earlier] of Object.entries(effects)) assert.strictEqual(yield* runsAfter(earlier), 1, name)
        assert.strictEqual(yield* runsAfter(Effect.ignore(throws(refused))), 3)
      })
  )

  it.effect("is not repeated when it caught a reset and went on to fail with an unsent error", () =>
    Effect.gen(function*() {
      const inner = yield* dependency({ bulkhead: { limit: 1 }, retry: {} })
      const outer = yield* dependency({ retry: {} }, "outer")
      const { starts, work } = inTurn(Effect.catch(throws(reset), () => Effect.fail(refused)))
      yield* errorOf(work.pipe(inner.protect, outer.protect))
      assert.lengthOf(starts, 1)
    }))

  it.effect("is repeated when classify calls unsent the error that its own unknown one was mapped to", () =>
    Effect.gen(function*() {
      const classify = (error: unknown) => error === "offline" ? "unsent" as const : undefined
      const api = yield* dependency({ timeout: 1000, bulkhead: { limit: 1 }, breaker: {}, retry: {}, classify })
      const { starts, work } = inTurn(Effect.mapError(throws("no network"), () => "offline"))
      yield* errorOf(api.protect(work))
      assert.lengthOf(starts, 3)
    }))

  it.effect("has its first withheld retry logged, with the remedy, and no other", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const api = yield* dependency({ retry: {} }, "payments")
        yield* errorOf(api.protect(Effect.fail(duplicateKey)))
        assert.isEmpty(logs)
        for (let call = 0; call < 3; call++) yield* errorOf(api.protect(Effect.fail(reset)))
        assert.lengthOf(logs, 1)
        assert.match(logs[0], /^Warn A call to "payments" was not retried.*`idempotent: true`.*`classify`/)
        assert.include(yield* api.retry.stats, { withheld: 3 })
      })
    ))
})

it.effect("50 calls that are told to come back in 2 seconds are spread out, and none is early", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ retry: {} })
    const calls = Array.from({ length: 50 }, () => inTurn(Effect.fail(tooManyRequests(2000)), Effect.void))
    for (const { work } of calls) yield* start(api.protect(work))
    yield* TestClock.adjust("1 minute")
    const times = calls.map(({ starts }) => starts[1])
    assert.isAtLeast(Math.min(...times), 2000)
    assert.isAtMost(Math.max(...times), 3000)
    assert.isAtLeast(new Set(times.map((time) => Math.floor(time / 100))).size, 9)
  }).pipe(Random.withSeed(1)))

it.effect("spreading never costs a call the retry that its deadline has room for", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ retry: {}, deadline: 2100 })
    const calls = Array.from({ length: 50 }, () => inTurn(Effect.fail(tooManyRequests(2000)), Effect.void))
    for (const { work } of calls) yield* start(api.protect(work))
    yield* TestClock.adjust("1 minute")
    assert.include(yield* api.retry.stats, { recovered: 50 })
  }).pipe(Random.withSeed(1)))

describe("an attempt that may have taken effect", () => {
  const paused = Effect.scoped(Effect.flatMap(Bulkhead.make({ name: "db", limit: 0 }), (db) => db(Effect.void)))
  const refusals: Record<string, Effect.Effect<unknown, unknown>> = {
    "a refused connection": Effect.fail(refused),
    "a 429": Effect.fail(tooManyRequests()),
    "a rejection": paused,
    "the duplicate key that it caused": Effect.fail(duplicateKey),
    "a driver's own duplicate key": throws({ code: "23505" }),
    "an SDK's 409": throws({ statusCode: 409 })
  }
  for (const [name, refusal] of Object.entries(refusals)) {
    it.effect(`is not hidden by ${name} on a retry`, () =>
      Effect.gen(function*() {
        const api = yield* dependency({ idempotent: true, timeout: 5000, retry: {} })
        assert.strictEqual(yield* errorOf(api.protect(inTurn(Effect.fail(reset), refusal).work)), reset)
        assert.isTrue(Cause.isTimeoutError(yield* errorOf(api.protect(inTurn(Effect.never, refusal).work))))
        const between = inTurn(Effect.fail(refused), Effect.fail(reset), refusal)
        assert.strictEqual(yield* errorOf(api.protect(between.work)), reset)
      }))

    it.effect(`is not hidden by ${name} in a hedged call, whichever ends first`, () =>
      Effect.gen(function*() {
        const hedge = yield* Hedge.make({ delay: 100 })
        for (const [first, second] of [[Effect.fail(reset), refusal], [refusal, Effect.fail(reset)]]) {
          for (const millis of [10, 500]) {
            const { work } = inTurn(Effect.delay(first, 200), Effect.delay(second, millis))
            assert.strictEqual(yield* errorOf(hedge(work)), reset)
          }
        }
      }))
  }

  it.effect("gives way to any other answer, and a duplicate key stands where no attempt can have caused it", () =>
    Effect.gen(function*() {
      const api = yield* dependency({ idempotent: true, retry: {}, isFailure: (error) => error !== "not found" })
      const after = (first: unknown, second: unknown) =>
        errorOf(api.protect(inTurn(Effect.fail(first), Effect.fail(second)).work))
      assert.strictEqual(yield* after(reset, "not found"), "not found")
      assert.strictEqual(yield* after(refused, duplicateKey), duplicateKey)
    }))

  it.effect("is not reported as the unsent attempt before it, when a later step of it is refused", () =>
    Effect.gen(function*() {
      const retry = yield* Retry.make({ idempotent: false, schedule: Schedule.recurs(2) })
      const { work } = inTurn(Effect.fail(refused), Effect.andThen(charge, paused))
      assert.strictEqual(yield* resultOf(retry(work)), "Full")
    }))
})
