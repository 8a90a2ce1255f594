import { assert, describe, it } from "@effect/vitest"
import { Clock, Duration, Effect, Fiber, Metric, Stream } from "effect"
import { Dependency, Execution, RateLimit, Status, Work } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { observed, resultOf, start, startMany, stateOf } from "../support.ts"

const status = Effect.map(Status.snapshot, ({ compartments }) => compartments[0])
const observation = Effect.map(status, ({ observation }) => observation!)

class Api extends Dependency.Service<Api>()("api", {
  mode: "observe",
  timeout: "1 second",
  bulkhead: { limit: 2, queue: { size: 2, maxWait: "700 millis" } },
  breaker: { minimumCalls: 10 },
  retry: {},
  hedge: { delay: "10 millis" },
  idempotent: true
}) {}

const test = <E>(
  name: string,
  body: (seen: Parameters<Parameters<typeof observed>[0]>[0]) => Effect.Effect<void, E, Api>,
  overrides: Dependency.Overrides<typeof Api.options> = {}
) => it.effect(name, () => observed((seen) => Effect.provide(body(seen), Api.layerWith(overrides))))

test("no call waits or is refused, and the queue that they would have met is counted", ({ events }) =>
  Effect.gen(function*() {
    const calls = yield* startMany(6, Api.protect(Effect.andThen(Effect.sleep(800), Clock.currentTimeMillis)))
    yield* TestClock.adjust("5 seconds")
    assert.deepStrictEqual(yield* Fiber.joinAll(calls), Array(6).fill(800))
    const { bulkhead, observation, outcomes } = yield* status
    assert.deepStrictEqual(observation!.byPolicy, { bulkhead: { Full: 2, WaitTimeout: 2 } })
    assert.deepInclude(observation, { calls: 6, wouldRefuse: 4, wouldCutOff: 0 })
    assert.strictEqual(observation!.concurrency.peak, 6)
    assert.deepStrictEqual([outcomes!.succeeded, outcomes!.refused, bulkhead!.rejected, bulkhead!.active], [6, 0, 0, 0])
    assert.deepStrictEqual(yield* events, [])
    const counter = (yield* Metric.snapshot).find(({ attributes, id }) =>
      id === "dependency.observed.total" && attributes?.policy === "bulkhead"
    )
    assert.deepInclude(counter!.state, { count: 4 })
  }))

test("a call that would have queued keeps its permit for as long as it really took", () =>
  Effect.gen(function*() {
    yield* startMany(4, Api.protect(Effect.sleep(500)))
    yield* TestClock.adjust(999)
    assert.strictEqual((yield* status).bulkhead!.active, 2)
    yield* TestClock.adjust(1)
    assert.strictEqual((yield* status).bulkhead!.active, 0)
  }))

test("no call is cut off, repeated, or told of a deadline, and its span says nothing happened", () =>
  Effect.gen(function*() {
    let runs = 0
    const work = Effect.gen(function*() {
      runs++
      assert.isFalse(Duration.isFinite(yield* Execution.remaining))
      yield* Effect.sleep("3 seconds")
      return yield* Effect.fail("reset")
    })
    const span = yield* Effect.makeSpan("call")
    const calls = [
      yield* start(Effect.withParentSpan(Api.protect(work), span)),
      yield* start(Api.with({ deadline: "500 millis" })(work))
    ]
    yield* TestClock.adjust("1 minute")
    assert.deepStrictEqual([calls.map(stateOf), runs, span.attributes.size], [["reset", "reset"], 2, 0])
    assert.deepStrictEqual((yield* observation).byPolicy, {
      deadline: { TimeoutError: 1 },
      timeout: { TimeoutError: 1 }
    })
  }))

test("the breaker opens on real failures, and refuses nobody", () =>
  Effect.gen(function*() {
    const results = yield* Effect.replicateEffect(resultOf(Api.protect(Effect.fail("down"))), 25)
    assert.deepStrictEqual(new Set(results), new Set(["down"]))
    assert.deepStrictEqual((yield* observation).byPolicy, { breaker: { Open: 15 } })
    assert.deepInclude((yield* status).outcomes, { failed: 25, refused: 0 })
  }))

test("the work's own timeouts and rejections are not blamed on a policy", () =>
  Effect.gen(function*() {
    const call = yield* start(Api.protect(Effect.timeout(Effect.never, 10)))
    yield* TestClock.adjust(10)
    assert.strictEqual(stateOf(call), "TimeoutError")
    assert.deepStrictEqual((yield* observation).byPolicy, {})
  }))

test("a promise that would have run on keeps its permit, as does one that was really abandoned", () =>
  Effect.gen(function*() {
    const provider = yield* FakeDependency.make()
    yield* start(Api.protect(Work.promise(() => provider.promise())))
    yield* Fiber.interrupt(yield* start(Api.protect(Work.promise((_signal) => provider.promise()))))
    yield* TestClock.adjust("2 seconds")
    assert.deepInclude((yield* status).bulkhead, { active: 2, abandoned: 2 })
    yield* provider.finishAll
    yield* TestClock.adjust(1)
    assert.strictEqual((yield* status).bulkhead!.active, 0)
  }))

test("a Stream's timeout is judged for each element, and its key counts", () =>
  Effect.gen(function*() {
    const every = (millis: number) =>
      Stream.mapEffect(Stream.range(1, 5, 1), (n) => Effect.delay(Effect.succeed(n), millis))
    const read = (millis: number, key: string) => start(Stream.runCollect(Api.with({ key }).stream(every(millis))))
    const readers = [yield* read(600, "a"), yield* read(1500, "b"), yield* read(600, "a")]
    yield* TestClock.adjust("10 seconds")
    assert.deepStrictEqual(yield* Fiber.joinAll(readers), Array(3).fill([1, 2, 3, 4, 5]))
    assert.deepStrictEqual((yield* observation).byPolicy, { bulkhead: { KeyFull: 1 }, timeout: { TimeoutError: 1 } })
    assert.strictEqual((yield* observation).latencyMillis.peak, 1500)
  }), { bulkhead: { perKey: { limit: 1, queue: 0 } } })

test("a drain waits for real calls, and not for those that would still be queued", () =>
  Effect.gen(function*() {
    yield* startMany(4, Api.protect(Effect.sleep(500)))
    yield* TestClock.adjust(600)
    assert.strictEqual(stateOf(yield* start(Api.drain)), "ok")
  }), { drain: "5 seconds" })

test("off neither enforces nor observes", () =>
  Effect.gen(function*() {
    const calls = yield* startMany(9, Api.protect(Effect.sleep("2 seconds")))
    yield* TestClock.adjust("2 seconds")
    assert.deepStrictEqual(calls.map(stateOf), Array(9).fill("ok"))
    const { bulkhead, mode, observation } = yield* status
    assert.deepStrictEqual([mode, bulkhead!.admitted, observation], ["off", 0, undefined])
  }), { mode: "off" })

it.effect("what the work reports corrects its cost, also if it would still be waiting for its turn", () =>
  observed(() => {
    const quotas = { tokens: { limit: 100, window: "1 minute" } } as const
    class Llm extends Dependency.Service<Llm>()("llm", {
      mode: "observe",
      rateLimit: { limit: 1, window: "1 second", quotas, queue: { size: 10, maxWait: "10 seconds" } }
    }) {}
    return Effect.gen(function*() {
      yield* Effect.replicateEffect(Llm.with({ cost: { tokens: 25 } })(RateLimit.report({ tokens: 10 })), 4)
      yield* TestClock.adjust("10 seconds")
      const { observation, rateLimit } = yield* status
      assert.deepStrictEqual([observation!.wouldRefuse, rateLimit!.quotas!.tokens.spent], [0, 40])
    }).pipe(Effect.provide(Llm.layer))
  }))

describe("in the simulator", () => {
  const simulate = (options: Dependency.Options, arrivals: Arrivals.Arrivals, latency: Latency.Input) =>
    Effect.gen(function*() {
      class Db extends Dependency.Service<Db>()("db", options as typeof Api.options) {}
      const provider = yield* FakeDependency.make({ latency })
      let seen: Status.Compartment["observation"]
      const { total } = yield* Simulation.run({
        duration: "1 minute",
        layer: Db.layer,
        workloads: { calls: { arrivals, run: Db.protect(provider.call) } },
        script: Effect.andThen(Effect.sleep("1 minute"), Effect.map(status, ({ observation }) => seen = observation))
      })
      return { seen: seen!, lost: 1 - total.workloads.calls.successRate }
    })

  it.effect.each(
    [
      ["no queue", { bulkhead: { limit: 10 } }, Arrivals.poisson(100), Latency.exponential(100)],
      [
        "a queue",
        { bulkhead: { limit: 8, queue: { size: 20, maxWait: "150 millis" } } },
        Arrivals.poisson(100),
        Latency.exponential(100)
      ],
      [
        "bursts and a timeout",
        { timeout: "200 millis", bulkhead: { limit: 10, queue: { size: 20, maxWait: "1 second" } } },
        Arrivals.bursts({ size: 50, every: 500 }),
        Latency.exponential(100)
      ]
    ] as const
  )(
    "with %s it predicts the losses within 5%, and recommends a limit that has none",
    ([, options, ...load]) =>
      Effect.gen(function*() {
        const { lost, seen } = yield* simulate({ ...options, mode: "observe" }, ...load)
        assert.strictEqual(lost, 0)
        const enforced = (yield* simulate(options, ...load)).lost
        assert.isAbove(enforced, 0.1)
        assert.closeTo((seen.wouldRefuse + seen.wouldCutOff) / seen.calls, enforced, 0.05 * enforced)

        const { limit, timeoutMillis } = seen.recommended!
        assert.isAtMost(limit, 1.25 * seen.concurrency.peak + 1)
        assert.isBelow((yield* simulate({ timeout: timeoutMillis, bulkhead: { limit } }, ...load)).lost, 0.001)
      })
  )
})

for (const mode of ["observe", "off"] as const) {
  test(
    `calls that hang are named and degrade it, whatever their stand-ins met (${mode})`,
    () =>
      Effect.gen(function*() {
        const hang = (name: string) => start(Effect.never.pipe(Api.with({ key: name }), Effect.withSpan(name)))
        const calls = yield* Effect.forEach(["a", "b", "c", "d", "e"], hang)
        const names = Effect.map(status, ({ holders }) => holders!.map(({ key, span }) => `${key}${span}`).join())
        assert.strictEqual(yield* names, "aa,bb,cc,dd,ee")
        yield* TestClock.adjust("6 minutes")
        assert.include((yield* status).problems.join(), "far longer than usual: 5")
        yield* Api.update({ mode: "enforce" })
        assert.strictEqual(yield* names, "aa,bb,cc,dd,ee")
        const overdue = (yield* Metric.snapshot).find(({ id }) => id === "dependency.overdue")
        assert.deepInclude(overdue!.state, { value: 5 })
        yield* Fiber.interruptAll(calls)
        assert.deepInclude(yield* status, { holders: [], health: "healthy" })
      }),
    { mode }
  )
}

test("a call is logged as stuck only if it really was interrupted, and then once", ({ logs }) =>
  Effect.gen(function*() {
    const call = yield* start(Api.protect(Work.promise(() => new Promise(() => {}))))
    yield* TestClock.adjust("2 minutes")
    assert.deepStrictEqual(logs, [])
    yield* Fiber.interrupt(call)
    yield* TestClock.adjust("2 minutes")
    assert.lengthOf(logs.filter((line) => line.includes("stuck work")), 1)
  }))
