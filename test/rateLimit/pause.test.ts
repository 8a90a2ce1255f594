import { assert, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber, Layer } from "effect"
import { RateLimit } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy } from "effect-bulkhead/http"
import { HttpClient, HttpClientResponse, HttpRouter } from "effect/http"
import { SqlError } from "effect/sql"
import { TestClock } from "effect/testing"
import { dependency, inTurn, tooManyRequests } from "../errors/support.ts"
import { call, serve } from "../http/support.ts"
import { resultOf, start, startMany } from "../support.ts"
import { queue } from "./support.ts"

const plenty = { limit: 1000, window: "1 second" } as const

const make = (settings?: Partial<RateLimit.Options<"api", never>>) =>
  RateLimit.make({ name: "api", ...plenty, ...settings })

const throttled = (retryAfter?: number) => Effect.fail(tooManyRequests(retryAfter))

/** How long a call would now have to wait. */
const pauseOf = (limit: RateLimit.RateLimit, key?: string) =>
  Effect.match(limit.with({ key })(Effect.void), {
    onSuccess: () => 0,
    onFailure: ({ retryAfter }) => Duration.toMillis(retryAfter!)
  })

it.effect("a throttled answer pauses every caller, and they come back gradually", () =>
  Effect.gen(function*() {
    const limit = yield* make({ queue })
    yield* Effect.flip(limit.with({ key: "a" })(throttled(5000)))
    const callers = yield* startMany(50, limit.with({ key: "b" })(Clock.currentTimeMillis))
    yield* TestClock.adjust(10_000)
    const starts = yield* Fiber.joinAll(callers)
    const startedBy = (time: number) => starts.filter((at) => at <= time).length
    assert.deepStrictEqual([4999, 5000, 5500, 6000, 6500, 8000].map(startedBy), [0, 1, 2, 4, 8, 50])
  }))

it.effect("a 429 that an HTTP client hands back as a response pauses the callers too", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ rateLimit: plenty })
    let requests = 0
    const provider = HttpClient.make((request) =>
      Effect.sync(() => {
        requests++
        return HttpClientResponse.fromWeb(request, new Response("", { status: 429, headers: { "retry-after": "5" } }))
      })
    )
    const client = ClientPolicy.protect(api.protect)(provider)
    assert.strictEqual((yield* client.get("http://localhost/")).status, 429)
    const results = yield* Effect.replicateEffect(resultOf(client.get("http://localhost/")), 49)
    assert.deepStrictEqual([requests, new Set(results)], [1, new Set(["Throttled"])])
    assert.strictEqual(yield* pauseOf(api.rateLimit), 5000)
  }))

it.effect.each([[undefined, 60_000], [2000, 2000], [0, 0]])(
  "with a maxPause of %s, a Retry-After of a year pauses for %i ms",
  ([maxPause, expected]) =>
    Effect.gen(function*() {
      const limit = yield* make({ maxPause })
      yield* Effect.flip(limit(throttled(365 * 86_400_000)))
      assert.strictEqual(yield* pauseOf(limit), expected)
    })
)

it.effect("with no Retry-After the pause is short, doubles while it does not help, and is short again after", () =>
  Effect.gen(function*() {
    const limit = yield* make()
    const round = Effect.gen(function*() {
      yield* Effect.flip(limit(throttled()))
      return yield* Effect.tap(pauseOf(limit), () => TestClock.adjust(5000))
    })
    assert.deepStrictEqual(yield* Effect.replicateEffect(round, 6), [100, 200, 400, 800, 1000, 1000])
    yield* limit(Effect.void)
    assert.strictEqual(yield* round, 100)
  }))

it.effect("a serialization failure, or a refusal by another policy, pauses nobody", () =>
  Effect.gen(function*() {
    const [limit, inner] = [yield* make(), yield* RateLimit.make({ name: "inner", limit: 1, window: "1 hour" })]
    const conflict = new SqlError.SqlError({ reason: new SqlError.SerializationError({ cause: "40001" }) })
    yield* Effect.flip(limit(Effect.fail(conflict)))
    yield* Effect.flip(limit(Effect.replicateEffect(inner(Effect.void), 2)))
    assert.strictEqual(yield* pauseOf(limit), 0)
  }))

it.effect("classify says which of a program's own errors are throttled", () =>
  Effect.gen(function*() {
    const limit = yield* make({ classify: () => "throttled" })
    yield* Effect.flip(limit(Effect.fail({ retryAfter: "3 seconds" })))
    assert.deepStrictEqual([yield* pauseOf(limit), (yield* limit.stats).throttled], [3000, 1])
  }))

it.effect("a key that is throttled again while others are served pauses only itself", () =>
  Effect.gen(function*() {
    const limit = yield* make({ queue })
    const [bad, good] = [inTurn(throttled(5000)), inTurn(Effect.sleep(100))]
    yield* start(Effect.forever(Effect.ignore(limit.with({ key: "bad" })(bad.work))))
    yield* start(Effect.forever(limit.with({ key: "good" })(good.work)))
    yield* TestClock.adjust(40_000)
    assert.isAtLeast(good.starts.filter((at) => at >= 20_000).length, 200)
    assert.isAtLeast(Math.min(...bad.starts.slice(1).map((at, index) => at - bad.starts[index])), 5000)
    assert.isAtLeast(bad.starts.length, 7)
  }))

it.effect("a retry waits out the pause with everybody else", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ rateLimit: plenty, retry: { times: 1 }, breaker: {} })
    const { starts, work } = inTurn(throttled(2000), Effect.void)
    const caller = yield* start(api.protect(work))
    yield* TestClock.adjust(5000)
    yield* Fiber.join(caller)
    assert.isAtLeast(starts[1], 2000)
  }))

it.live("a 429 that a route's handler meets further down does not pause the route", () =>
  Effect.gen(function*() {
    const route = yield* make()
    const url = yield* serve(
      HttpRouter.add("GET", "/*", throttled(5000)).pipe(Layer.provide(ServerPolicy.layer(route)))
    )
    assert.deepStrictEqual([(yield* call(url)).status, yield* pauseOf(route)], [500, 0])
  }))

it.effect("a shorter Retry-After that comes during a pause does not end it sooner", () =>
  Effect.gen(function*() {
    const limit = yield* make()
    yield* start(limit(Effect.delay(throttled(200), 100)))
    yield* Effect.flip(limit(throttled(5000)))
    yield* TestClock.adjust(1000)
    assert.strictEqual(yield* pauseOf(limit), 4000)
  }))
