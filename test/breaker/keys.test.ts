import { assert, describe, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Layer, Schedule, Stream } from "effect"
import { Dependency, Execution, Status } from "effect-bulkhead"
import { ClientPolicy, StatusRoute } from "effect-bulkhead/http"
import { FetchHttpClient, HttpClient } from "effect/http"
import { TestClock } from "effect/testing"
import { fromEnv } from "../config/support.ts"
import { call, serve, upstream } from "../http/support.ts"
import { observed, resultOf, start, startMany } from "../support.ts"
import { all, callEach, down, makeBreaker, none, range, repeated } from "./support.ts"

const isA = (key: unknown) => key === "a"

describe("one sick part does not shut out the rest", () => {
  it.effect("20 report timeouts refuse no checkout", () => {
    class Db extends Dependency.Service<Db>()("db", {
      timeout: "1 second",
      bulkhead: { limit: 30, partitions: { checkout: { reserved: 5 }, reports: {} } },
      breaker: {}
    }) {}
    return Effect.gen(function*() {
      yield* startMany(20, Db.with({ partition: "reports" })(Effect.never))
      yield* TestClock.adjust("1 second")
      const checkouts = yield* Effect.replicateEffect(resultOf(Db.with({ partition: "checkout" })(Effect.void)), 30)
      assert.deepStrictEqual(checkouts, repeated(30, "ok"))
      assert.strictEqual(yield* resultOf(Db.protect(Effect.void)), "ok")
      const { message } = yield* Effect.flip(Db.with({ partition: "reports" })(Effect.void))
      assert.include(message, `Circuit breaker "db" in partition "reports" is open: of 20 calls, 20 failed`)
    }).pipe(Effect.provide(Db.layer))
  })

  it.effect.each(
    [
      ["in turn", repeated(50, "a", "b", "c", "d")],
      ["first", [...repeated(50, "a"), ...repeated(50, "b", "c", "d")]],
      ["most", repeated(50, "a", "a", "a", "a", "a", "a", "b", "c", "d")]
    ] as const
  )("one dead host of four, which calls %s, refuses no call to the others", ([, hosts]) =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      assert.include(yield* callEach(breaker, hosts, isA), { ok: 150, failed: 20, healthyRefused: 0 })
      assert.strictEqual(yield* breaker.state, "Closed")
    }))

  it.effect("nor do nine dead hosts of ten", () =>
    Effect.gen(function*() {
      const seen = yield* callEach(yield* makeBreaker(), repeated(50, ...range(10)), (host) => host > 0)
      assert.include(seen, { ok: 50, failed: 9 * 20 })
    }))

  it.effect("a dead key does not open its partition, nor its own circuit in another partition", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      const [reads, writes] = ["reads", "writes"].map((partition) => Execution.with({ partition }))
      assert.include(yield* writes(callEach(breaker, repeated(30, "a"), all)), { failed: 20 })
      assert.include(yield* writes(callEach(breaker, ["b", undefined], none)), { ok: 2 })
      assert.include(yield* reads(callEach(breaker, ["a"], none)), { ok: 1 })
    }))

  it.effect("a partition that is down for all its keys opens, and the others stay closed", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      const seen = yield* Execution.with({ partition: "writes" })(callEach(breaker, range(60), all))
      assert.include(seen, { failed: 20 })
      assert.include(yield* callEach(breaker, range(60), none), { ok: 60 })
    }))
})

describe("a key's circuit", () => {
  it.effect("names its key and its wait, probes by itself, and keeps its own place in a Schedule", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker({ openFor: Schedule.exponential(1000) })
      const refusalOf = (key: string) => Effect.flip(Execution.with({ key })(breaker(Effect.void)))
      yield* callEach(breaker, ["c", ...repeated(20, "a")], isA)
      yield* TestClock.adjust(1000)
      assert.include(yield* callEach(breaker, repeated(9, "a"), all), { failed: 3 })
      yield* callEach(breaker, repeated(20, "b"), all)
      assert.deepStrictEqual((yield* refusalOf("b")).retryAfter, Duration.millis(1000))
      assert.deepInclude(yield* refusalOf("a"), {
        reason: { _tag: "Open", key: "a", calls: 3, failures: 3, slowCalls: 0 },
        retryAfter: Duration.millis(2000)
      })
      yield* TestClock.adjust(2000)
      assert.include(yield* callEach(breaker, repeated(9, "a"), none), { ok: 9 })
    }))

  it.effect("opens for slow calls", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker({ slowCall: { duration: 100, rate: 0.5 } })
      yield* startMany(20, Execution.with({ key: "a" })(breaker(Effect.sleep(200))))
      yield* TestClock.adjust(200)
      assert.include(yield* callEach(breaker, ["a", "b"], isA), { deadRefused: 1, ok: 1 })
    }))

  it.effect.each(["__proto__", "constructor", "", 7])("works for the key %j", (dead) =>
    Effect.gen(function*() {
      const seen = yield* callEach(yield* makeBreaker(), repeated(30, dead, "b", undefined), (key) => key === dead)
      assert.include(seen, { ok: 60, failed: 20 })
    }))

  it.effect("goes once it is idle, but not while it is open or has a call running", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker({ openFor: Schedule.spaced("10 minutes") })
      yield* callEach(breaker, ["b", ...repeated(20, "a")], isA)
      const running = yield* start(Execution.with({ key: "c" })(breaker(Effect.never)))
      yield* TestClock.adjust("5 minutes")
      assert.include((yield* breaker.stats).circuits, { closed: 1, open: 1 })
      yield* Fiber.interrupt(running)
      yield* TestClock.adjust("7 minutes")
      assert.notProperty(yield* breaker.stats, "circuits")
    }))

  it.effect("stays while it is in use, however many others come and go", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker({ maxCircuits: 2 })
      const seen = yield* callEach(breaker, range(100).flatMap((key) => [key, "a"]), isA)
      assert.include(seen, { ok: 100, failed: 20 })
      assert.include((yield* breaker.stats).circuits, { closed: 1, open: 1 })
    }))

  it.effect("obeys forceOpen, and is closed by reset", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      yield* callEach(breaker, repeated(20, "b", "a"), isA)
      const older = yield* startMany(20, Execution.with({ key: "c" })(breaker(Effect.delay(down, 10))))
      yield* breaker.forceOpen
      assert.include(yield* callEach(breaker, repeated(200, "b"), none), { ok: 0 })
      assert.strictEqual(yield* resultOf(Execution.with({ key: "a" })(breaker(Effect.void))), "ForcedOpen")
      yield* breaker.reset
      yield* TestClock.adjust(10)
      yield* Fiber.awaitAll(older)
      assert.include(yield* callEach(breaker, ["a", "b", "c"], none), { ok: 3 })
      assert.deepStrictEqual((yield* breaker.stats).circuits, { closed: 3, open: 0, halfOpen: 0, worst: [] })
    }))
})

describe("calls with no key", () => {
  it.effect("are not refused for a dead key, even after its circuit has gone", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      for (const calls of [repeated(30, "a"), repeated(30, "a", "a", undefined)]) {
        assert.include(yield* callEach(breaker, calls, isA), { healthyRefused: 0 })
        yield* TestClock.adjust("2 minutes")
        assert.include(yield* callEach(breaker, repeated(5, undefined), none), { ok: 5 })
      }
    }))

  it.effect("have a circuit of their own beside healthy keys", () =>
    Effect.gen(function*() {
      const seen = yield* callEach(yield* makeBreaker(), repeated(30, "a", undefined, undefined), (key) => !isA(key))
      assert.include(seen, { ok: 30, failed: 20 })
    }))

  it.effect("open the dependency's circuit when there are no others", () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker()
      yield* callEach(breaker, ["a"], none)
      yield* TestClock.adjust("2 minutes")
      assert.include(yield* callEach(breaker, repeated(200, undefined), all), { failed: 20 })
      assert.strictEqual(yield* breaker.state, "Open")
    }))
})

describe("per", () => {
  it.effect(`"key" never opens the dependency's circuit`, () =>
    Effect.gen(function*() {
      const breaker = yield* makeBreaker({ per: "key" })
      assert.include(yield* callEach(breaker, range(200), all), { failed: 200 })
      assert.include(yield* callEach(breaker, repeated(30, "a", undefined), all), { failed: 40 })
      assert.strictEqual(yield* breaker.state, "Closed")
    }))

  it.effect(`"dependency", here from the environment, has one circuit for every key`, () => {
    class Hooks extends Dependency.Service<Hooks>()("hooks", { breaker: {} }) {}
    return Effect.gen(function*() {
      const { breaker, protect } = yield* Hooks
      assert.include(yield* callEach(protect, [...repeated(20, "a"), "b"], isA), { healthyRefused: 1 })
      assert.notProperty(yield* breaker.stats, "circuits")
    }).pipe(Effect.provide(Layer.provide(
      Hooks.layerConfig,
      fromEnv({ HOOKS_BREAKER_PER: "dependency", HOOKS_BREAKER_MAX_CIRCUITS: "50" })
    )))
  })
})

describe("in a dependency", () => {
  class Hooks extends Dependency.Service<Hooks>()("hooks", {
    idempotent: true,
    breaker: { minimumCalls: 4 },
    retry: { times: 9, schedule: Schedule.spaced(1), budget: false },
    hedge: { delay: 100, budget: false }
  }) {}
  const resultFor = (key: string) => resultOf(Hooks.with({ key })(Effect.void))

  it.effect.each(
    [
      ["retries", Hooks.with({ key: "a", hedge: false })(down)],
      [
        "hedges",
        Hooks.with({ key: "a", retry: false, hedge: true })(Effect.delay(down, 200)).pipe(
          Effect.ignore,
          Effect.repeat({ times: 1 })
        )
      ],
      ["Streams", Stream.runDrain(Hooks.with({ key: "a" }).stream(Stream.fail("down")))],
      ["calls under Execution.with", Execution.with({ key: "a" })(Hooks.protect(down))],
      ["calls whose own key overrides it", Execution.with({ key: "b" })(Hooks.with({ key: "a" })(down))]
    ] as Array<[string, Effect.Effect<unknown, unknown, Hooks>]>
  )("%s count against their key alone", ([, failing]) =>
    Effect.gen(function*() {
      yield* start(failing)
      yield* TestClock.adjust("1 second")
      assert.deepStrictEqual([yield* resultFor("a"), yield* resultFor("b")], ["Open", "ok"])
      assert.include(yield* (yield* Hooks).breaker.stats, { failures: 4 })
    }).pipe(Effect.provide(Hooks.layer)))
})

describe("over HTTP", () => {
  it.live("a client keyed by host stops calling only the host that fails", () => {
    class Hooks extends Dependency.Service<Hooks>()("hooks", { breaker: { minimumCalls: 3 } }) {}
    return Effect.gen(function*() {
      const dead = yield* upstream((response) => response.writeHead(500).end())
      const healthy = yield* upstream((response) => response.end())
      const client = (yield* HttpClient.HttpClient).pipe(
        ClientPolicy.protect((request) => Hooks.with({ key: new URL(request.url).host }))
      )
      for (const { url } of [...repeated(6, dead), ...repeated(6, healthy)]) yield* Effect.ignore(client.get(url))
      assert.deepStrictEqual([dead.requests, healthy.requests], [3, 6])
    }).pipe(Effect.provide([Hooks.layer, FetchHttpClient.layer]))
  })

  it.live("the status route shows keys only if it is asked to, and no log line has them", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        yield* callEach(yield* makeBreaker(), repeated(21, "ann@example.com"), all)
        const url = yield* serve(
          Layer.merge(StatusRoute.layer(), StatusRoute.layer({ path: "/all", showKeys: true, showErrors: true }))
        )
        const { text } = yield* call(`${url}/status`)
        assert.include(text, `"worst":[{"key":"(hidden)","state":"Open","rejected":1}]`)
        assert.notInclude(text + logs.join(), "ann@")
        assert.deepStrictEqual(JSON.parse((yield* call(`${url}/all`)).text), yield* Status.snapshot)
      })
    ))
})
