import { assert, describe, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Schedule, Stream } from "effect"
import { TestClock } from "effect/testing"
import { dependency, inTurn, refused } from "../errors/support.ts"
import { source } from "../streams/support.ts"
import { defectOf, resultOf, start, stateOf } from "../support.ts"

const bulkhead = { limit: 2, queue: { size: 2, maxWait: "1 minute" }, drain: 5000 } as const
const rateLimit = (window: number) => ({ limit: 1, window, queue: { size: 2, maxWait: "1 minute" as const } })

/** Drains now, lets a minute pass, and gives the time at which the drain returned. */
const drainTime = Effect.fnUntraced(function*(api: { readonly drain: Effect.Effect<void> }) {
  const drain = yield* start(Effect.andThen(api.drain, Clock.currentTimeMillis))
  yield* TestClock.adjust("1 minute")
  return yield* Fiber.join(drain)
})

describe.each([["a bulkhead", { bulkhead }], ["no bulkhead", { drain: 5000, breaker: {} }]] as const)(
  "the drain of a dependency with %s",
  (_, base) => {
    it.effect("lets a call that is between attempts finish", () =>
      Effect.gen(function*() {
        const api = yield* dependency({ ...base, retry: { schedule: Schedule.spaced(1000) } })
        const caller = yield* start(api.protect(inTurn(Effect.fail(refused), Effect.sleep(500)).work))
        assert.deepStrictEqual([yield* drainTime(api), stateOf(caller)], [1500, "ok"])
      }))

    it.effect("lets a call that waits at the rate limit finish", () =>
      Effect.gen(function*() {
        const api = yield* dependency({ ...base, rateLimit: rateLimit(1000) })
        yield* api.protect(Effect.void)
        const caller = yield* start(api.protect(Effect.sleep(500)))
        assert.deepStrictEqual([yield* drainTime(api), stateOf(caller)], [1500, "ok"])
      }))

    it.effect("lets a slow call be hedged", () =>
      Effect.gen(function*() {
        const api = yield* dependency({ ...base, idempotent: true, hedge: { delay: 1000 } })
        const caller = yield* start(api.protect(inTurn(Effect.never, Effect.sleep(500)).work))
        assert.deepStrictEqual([yield* drainTime(api), stateOf(caller)], [1500, "ok"])
      }))

    it.effect("lets a Stream finish", () =>
      Effect.gen(function*() {
        const api = yield* dependency(base)
        const caller = yield* start(Stream.runDrain(api.protect.stream(source([1000, 500]).stream)))
        assert.deepStrictEqual([yield* drainTime(api), stateOf(caller)], [1500, "ok"])
      }))

    it.effect("refuses new calls and Streams at once, but not a call from inside an accepted one", () =>
      Effect.gen(function*() {
        const api = yield* dependency(base)
        const caller = yield* start(api.protect(Effect.delay(api.protect(Effect.void), 1000)))
        const { starts, work } = inTurn(Effect.void)
        const stream = Stream.runDrain(api.protect.stream(Stream.fromEffect(work)))
        yield* start(api.drain)
        const during = [yield* resultOf(api.protect(work)), yield* resultOf(stream)]
        yield* TestClock.adjust(1000)
        const reason = "bulkhead" in base ? "Closed" : "Drained"
        assert.deepStrictEqual([...during, yield* resultOf(api.protect(work))], [reason, reason, reason])
        assert.deepStrictEqual([stateOf(caller), starts], ["ok", []])
      }))

    it.effect("starts no retry, hedge or waiting call once its time is over", () =>
      Effect.gen(function*() {
        const retrying = yield* dependency({ ...base, retry: { schedule: Schedule.spaced(6000) } })
        const hedging = yield* dependency({ ...base, idempotent: true, hedge: { delay: 6000 } }, "hedging")
        const paced = yield* dependency({ ...base, rateLimit: rateLimit(6000) }, "paced")
        const [retried, hedged, waiting] = [inTurn(Effect.fail("down")), inTurn(Effect.never), inTurn(Effect.void)]
        yield* paced.protect(Effect.void)
        const first = yield* start(retrying.with({ idempotent: true })(retried.work))
        yield* start(hedging.protect(hedged.work))
        const last = yield* start(paced.protect(waiting.work))
        const drain = Effect.forEach([retrying, hedging, paced], (api) => api.drain, { concurrency: 3, discard: true })
        assert.strictEqual(yield* drainTime({ drain }), 5000)
        assert.deepStrictEqual([retried.starts, hedged.starts, waiting.starts], [[0], [0], []])
        assert.deepStrictEqual([stateOf(first), stateOf(last)], ["down", "Closed"])
      }))
  }
)

it.effect("a drain lets queued calls finish", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ bulkhead })
    const callers = yield* Effect.replicateEffect(start(api.protect(Effect.sleep(1000))), 3)
    assert.deepStrictEqual([yield* drainTime(api), ...callers.map(stateOf)], [2000, "ok", "ok", "ok"])
  }))

it.effect("a Stream that outlasts the drain is stopped, and does not look complete to its reader", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ bulkhead })
    const endless = source([1, 1])
    const reader = yield* start(Stream.runForEach(api.protect.stream(endless.stream), () => Effect.sleep(10_000)))
    assert.deepStrictEqual(
      [yield* drainTime(api), endless.log, stateOf(reader)],
      [5000, ["interrupted"], "interrupted"]
    )
  }))

it.effect("a closed dependency whose type has no rejection dies, and starts nothing", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ timeout: 100 })
    yield* api.drain
    const { starts, work } = inTurn(Effect.void)
    assert.include(yield* defectOf(api.protect(work)), `Dependency "api" is closed`)
    assert.isEmpty(starts)
  }))
