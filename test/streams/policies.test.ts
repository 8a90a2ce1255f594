import { assert, describe, it } from "@effect/vitest"
import { Context, Effect, Fiber, Schedule, Stream } from "effect"
import {
  Bulkhead,
  CircuitBreaker,
  Execution,
  Fallback,
  Hedge,
  Policy,
  RateLimit,
  Retry,
  Timeout
} from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { dependency, duplicateKey, finished, refused, tooManyRequests } from "../errors/support.ts"
import { resultOf, start, stateOf } from "../support.ts"
import { read, source } from "./support.ts"

const schedule = Schedule.spaced(5)

/** The policies that the tests ask for, each on its own, and as the only one that matters in a whole dependency. */
const whole = { timeout: "1 minute", bulkhead: { limit: 10 }, breaker: {}, deadline: "2 minutes" } as const
const forms = {
  "its own policy": {
    timeout: Timeout.make(100),
    deadline: Timeout.make(100, { per: "stream" }),
    retry: (idempotent: boolean) => Retry.make({ idempotent, schedule, times: 2 }),
    hedge: Hedge.make({ delay: 100 }),
    breaker: Effect.map(
      CircuitBreaker.make({ name: "api", minimumCalls: 3, openFor: 10_000 }),
      (breaker) => ({ protect: breaker, breaker })
    ),
    bulkhead: Effect.map(Bulkhead.make({ name: "api", limit: 1 }), (bulkhead) => ({ protect: bulkhead, bulkhead }))
  },
  "a dependency": {
    timeout: Effect.map(dependency({ ...whole, timeout: 100 }), (api) => api.protect),
    deadline: Effect.map(dependency({ ...whole, deadline: 100 }), (api) => api.protect),
    retry: (idempotent: boolean) =>
      Effect.map(dependency({ ...whole, idempotent, retry: { schedule, times: 2 } }), (api) => api.protect),
    hedge: Effect.map(dependency({ ...whole, idempotent: true, hedge: { delay: 100 } }), (api) => api.protect),
    breaker: dependency({ ...whole, breaker: { minimumCalls: 3, openFor: 10_000 } }),
    bulkhead: dependency({ ...whole, bulkhead: { limit: 1 }, retry: {}, hedge: { delay: 100 } })
  }
}

describe.each(Object.entries(forms))("a Stream under %s", (_, form) => {
  it.effect("has the timeout for each element, and its reader's own time does not count", () =>
    Effect.gen(function*() {
      const timeout = yield* form.timeout
      assert.strictEqual(yield* read(timeout.stream(source([90, 90, 90]).stream)), "90 90 90 ok at 270")
      assert.strictEqual(yield* read(timeout.stream(source([90, 90]).stream), 1000), "90 90 ok at 2180")
      assert.strictEqual(yield* read(timeout.stream(source([101]).stream)), "TimeoutError at 100")
      const stalls = source([90, 101])
      assert.strictEqual(yield* read(timeout.stream(stalls.stream), 1000), "90 TimeoutError at 1190")
      assert.deepStrictEqual(stalls.log, ["interrupted"])
    }))

  it.effect("has the deadline for the whole, which stops the source even while the reader is busy", () =>
    Effect.gen(function*() {
      const deadline = yield* form.deadline
      assert.strictEqual(yield* read(deadline.stream(source([40, 40, 40]).stream)), "40 40 TimeoutError at 100")
      const unread = source([10, 10])
      const reader = yield* start(Stream.runForEach(deadline.stream(unread.stream), () => Effect.sleep(1000)))
      yield* TestClock.adjust(100)
      assert.deepStrictEqual(unread.log, ["interrupted"])
      yield* TestClock.adjust(910)
      assert.strictEqual(stateOf(reader), "TimeoutError")
    }))

  it.effect("is retried before its first element, by the same rule as a call, and never after it", () =>
    Effect.gen(function*() {
      const [repeatable, once] = [yield* form.retry(true), yield* form.retry(false)]
      assert.strictEqual(yield* read(repeatable.stream(source(["down"], [1, 2]).stream)), "1 2 ok at 8")
      assert.strictEqual(yield* read(repeatable.stream(source([1, "down"], [2]).stream)), "1 down at 1")
      assert.strictEqual(yield* read(repeatable.stream(source(["down"], [1, "cut"], [2]).stream)), "1 cut at 6")
      assert.strictEqual(yield* read(once.stream(source(["down"], [1]).stream)), "down at 0")
      assert.strictEqual(yield* read(once.stream(source([refused], [1]).stream)), "1 ok at 6")
    }))

  it.effect("is hedged before its first element, and only the run that gives it is read", () =>
    Effect.gen(function*() {
      const hedge = yield* form.hedge
      const overtaken = source([500, 1], [10, 900])
      assert.strictEqual(yield* read(hedge.stream(overtaken.stream)), "10 900 ok at 1010")
      assert.deepStrictEqual(overtaken.log, ["interrupted", "ok"])
      assert.strictEqual(yield* read(hedge.stream(source([150, "cut"], [60]).stream)), "150 cut at 150")
      const slowLater = source([10, 900])
      assert.strictEqual(yield* read(hedge.stream(slowLater.stream)), "10 900 ok at 910")
      assert.strictEqual(slowLater.runs, 1)
    }))

  it.effect("waits for permits as usual once its hedge has won", () =>
    Effect.gen(function*() {
      const db = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: 1000 } })
      yield* start(db(Effect.sleep(300)))
      const pages = Stream.mapEffect(
        source([500], [10, 20]).stream,
        (n) => n === 20 ? db(Effect.succeed(n)) : Effect.succeed(n)
      )
      assert.strictEqual(yield* read((yield* form.hedge).stream(pages)), "10 20 ok at 300")
    }))

  it.effect("is one call to the breaker, judged by how it ends", () =>
    Effect.gen(function*() {
      const { breaker, protect } = yield* form.breaker
      yield* start(Effect.timeout(Stream.runDrain(protect.stream(source([1, 500]).stream)), 10))
      yield* TestClock.adjust(10)
      assert.include(yield* breaker.stats, { calls: 0 })
      yield* read(protect.stream(source([1, duplicateKey]).stream))
      yield* read(Stream.take(protect.stream(source([1, 2, "cut"]).stream), 1))
      assert.include(yield* breaker.stats, { calls: 2, failures: 0 })
      yield* read(protect.stream(source([1, 2, "cut"]).stream))
      assert.include(yield* breaker.stats, { calls: 3, failures: 1 })
      yield* read(protect.stream(source([1, 2, "cut"]).stream))
      const refusedSource = source([1])
      assert.strictEqual(yield* read(protect.stream(refusedSource.stream)), "Open at 0")
      assert.strictEqual(refusedSource.runs, 0)
    }))

  it.effect("that never ends does not keep the breaker half-open", () =>
    Effect.gen(function*() {
      const { breaker, protect } = yield* form.breaker
      yield* Effect.replicateEffect(resultOf(protect(Effect.fail("down"))), 3)
      yield* TestClock.adjust(20_000)
      for (let probe = 0; probe < 5; probe++) {
        yield* start(Stream.runDrain(protect.stream(Stream.concat(Stream.make(1), Stream.never))))
      }
      assert.include(yield* breaker.stats, { state: "Closed" })
    }))

  const stops = {
    "ends": (stream: Stream.Stream<number, unknown>) => Stream.runDrain(stream),
    "is left by take": (stream: Stream.Stream<number, unknown>) => Stream.runDrain(Stream.take(stream, 1)),
    "loses its reader to an error": (stream: Stream.Stream<number, unknown>) =>
      Stream.runForEach(stream, () => Effect.fail("reader")),
    "loses its reader to an interruption": (stream: Stream.Stream<number, unknown>) =>
      Effect.timeout(Stream.runDrain(stream), 15)
  }
  for (const [stop, reader] of Object.entries(stops)) {
    it.effect(`that ${stop} holds its permit, and its reader, until the source has cleaned up`, () =>
      Effect.gen(function*() {
        const { bulkhead, protect } = yield* form.bulkhead
        const caller = yield* start(
          reader(protect.stream(Stream.ensuring(source([10, 10]).stream, Effect.sleep(1000))))
        )
        yield* TestClock.adjust(1005)
        assert.deepStrictEqual([yield* resultOf(protect(Effect.void)), stateOf(caller)], ["Full", "pending"])
        yield* TestClock.adjust(15)
        assert.notStrictEqual(stateOf(caller), "pending")
        assert.include(yield* bulkhead.stats, { active: 0, admitted: 1 })
      }))
  }

  it.effect("gives its permit back before the Stream that follows it starts, and takes one for each run", () =>
    Effect.gen(function*() {
      const { bulkhead, protect } = yield* form.bulkhead
      const first = Stream.take(protect.stream(source([1, 2]).stream), 1)
      assert.include(yield* bulkhead.stats, { admitted: 0 })
      assert.strictEqual(yield* read(Stream.concat(first, first)), "1 1 ok at 2")
      assert.include(yield* bulkhead.stats, { active: 0, admitted: 2 })
    }))

  it.effect("produces no more than its reader has asked for, and keeps its chunks", () =>
    Effect.gen(function*() {
      const { protect } = yield* form.bulkhead
      const eager = source([0, 0, 0, 0])
      const reader = yield* start(Stream.runForEach(protect.stream(eager.stream), () => Effect.sleep(1000)))
      yield* TestClock.adjust(1500)
      assert.strictEqual(eager.produced, 2)
      yield* Fiber.interrupt(reader)
      const chunks = Stream.chunks(protect.stream(Stream.fromArrays([1, 2], [3])))
      assert.deepStrictEqual(yield* Stream.runCollect(chunks), [[1, 2], [3]])
      assert.strictEqual(yield* Stream.runCount(protect.stream(Stream.rechunk(Stream.range(1, 20_000), 1))), 20_000)
    }))

  it.effect("gives its source the reader's span and services", () =>
    Effect.gen(function*() {
      class Tenant extends Context.Service<Tenant, string>()("Tenant") {}
      const { protect } = yield* form.bulkhead
      const seen = Effect.map(Effect.all([Effect.currentSpan, Tenant]), ([span, tenant]) => `${span.name}/${tenant}`)
      const stream = protect.stream(Stream.fromEffectRepeat(seen)).pipe(Stream.take(2))
      const around = Stream.runCollect(stream).pipe(Effect.withSpan("route"), Effect.provideService(Tenant, "a"))
      assert.deepStrictEqual(yield* around, ["route/a", "route/a"])
      const within = stream.pipe(Stream.withSpan("chat"), Stream.provideService(Tenant, "b"))
      assert.deepStrictEqual(yield* Stream.runCollect(within), ["chat/b", "chat/b"])
    }))

  it.effect("passes on a defect of its source, even one in a finalizer after take", () =>
    Effect.gen(function*() {
      const { bulkhead, protect } = yield* form.bulkhead
      const broken = protect.stream(Stream.ensuring(source([1, 2]).stream, Effect.die("bug")))
      assert.deepStrictEqual(
        [yield* read(broken), yield* read(Stream.take(broken, 1))],
        ["1 2 died at 3", "1 died at 1"]
      )
      assert.include(yield* bulkhead.stats, { active: 0 })
    }))
})

it.effect("a Stream takes one turn of a rate limit, however long it is", () =>
  Effect.gen(function*() {
    const limit = yield* RateLimit.make({ name: "api", limit: 1, window: "1 minute" })
    const stream = limit.stream(source([1, 2, 3]).stream)
    assert.deepStrictEqual([yield* read(stream), yield* read(stream)], ["1 2 3 ok at 6", "Exceeded at 0"])
  }).pipe(Effect.provide(RateLimit.layerMemory)))

it.effect("a fallback's answer is a Stream's last element, and other errors pass", () =>
  Effect.gen(function*() {
    const sorry = Fallback.when((error) => error === "cut", () => Effect.succeed("sorry"))
    assert.strictEqual(yield* read(sorry.stream(source([1, "cut"]).stream)), "1 sorry ok at 1")
    assert.strictEqual(yield* read(sorry.stream(source([1, "other"]).stream)), "1 other at 1")
    assert.strictEqual(yield* read(sorry.stream(source([1]).stream)), "1 ok at 1")
    const late = Policy.pipeline(
      yield* Timeout.make(100, { per: "stream" }),
      Fallback.always(() => Effect.succeed("late"))
    )
    assert.strictEqual(yield* read(late.stream(source([1, 2]).stream), 1000), "1 late ok at 2001")
  }))

it.effect("policies applied to a Stream one by one behave as their pipeline does", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make(100)
    const bulkhead = yield* Bulkhead.make({ name: "api", limit: 2 })
    const hedge = yield* Hedge.make({ delay: 80 })
    const retry = yield* Retry.make({ idempotent: true, schedule })
    const make = () => source([500], [500], [90, 50, 101]).stream
    const joined = Policy.pipeline(timeout, bulkhead, hedge, retry).stream(make())
    const apart = make().pipe(timeout.stream, bulkhead.stream, hedge.stream, retry.stream)
    for (const stream of [joined, apart]) assert.strictEqual(yield* read(stream, 1000), "90 50 TimeoutError at 2425")
    assert.include(yield* bulkhead.stats, { active: 0, admitted: 8 })
  }))

it.effect("a policy of one's own that retries cannot give an element twice", () =>
  Effect.gen(function*() {
    const stubborn = Policy.make((work) => Effect.retry(work, { times: 2 }))
    assert.strictEqual(yield* read(stubborn.stream(source(["down"], [1, "cut"], [2]).stream)), "1 cut at 1")
  }))

it.effect("a retry around the reader does not repeat a Stream that was throttled after its first element", () =>
  Effect.gen(function*() {
    const [api, retry] = [yield* dependency(whole), yield* Retry.make({ idempotent: false })]
    const [midway, atOnce] = [source([1, tooManyRequests()]), source([tooManyRequests()])]
    for (const { stream } of [midway, atOnce]) {
      yield* finished(resultOf(retry(Stream.runDrain(api.protect.stream(stream)))))
    }
    assert.deepStrictEqual([midway.runs, atOnce.runs], [1, 3])
  }))

it.effect("a pull that was interrupted loses no element", () =>
  Effect.gen(function*() {
    const api = yield* dependency(whole)
    const pull = yield* Stream.toPull(api.protect.stream(source([100, 1]).stream))
    yield* start(Effect.timeoutOption(pull, 10))
    yield* TestClock.adjust(200)
    assert.deepStrictEqual(yield* pull, [100])
  }))

it.effect("`with` gives a Stream its key and its own times", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ timeout: 10, bulkhead: { limit: 5, perKey: { limit: 1 } } })
    const keys = Stream.fromEffect(Effect.map(Execution.current, ({ key }) => key))
    yield* start(Stream.runDrain(api.with({ key: "a", timeout: "1 hour" }).stream(Stream.never)))
    assert.strictEqual(yield* read(api.with({ key: "b" }).stream(keys)), "b ok at 0")
    assert.strictEqual(yield* read(api.with({ key: "a" }).stream(keys)), "KeyFull at 0")
    const times = api.with({ timeout: 50, deadline: 100 })
    assert.strictEqual(yield* read(times.stream(source([40, 40, 40]).stream)), "40 40 TimeoutError at 100")
  }))
