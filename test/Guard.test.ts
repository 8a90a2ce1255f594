import { assert, describe, it } from "@effect/vitest"
import { Context, Duration, Effect, Exit, Fiber, Latch, Layer, Schedule, Scope, Stream } from "effect"
import { Bulkhead, Dependency, Execution, Fallback, Guard, Rejection, Status, Timeout } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { FakeDependency } from "effect-bulkhead/testing"
import { Jobs } from "effect-bulkhead/workers"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { call, serve } from "./http/support.ts"
import { defectOf, observed, resultOf, start, startMany, stateOf } from "./support.ts"
import { limitOf, make as makeJobs, pass, testIn } from "./workers/jobsSupport.ts"

type Decide = Guard.Decider<"No">["decide"]

const define = <const Kind extends string>(kind: Kind, decide: Decide, more?: Partial<Guard.Decider<"No">>) =>
  Guard.define(kind, { reasons: { No: "says no" }, make: () => ({ decide, ...more }) })

const make = (decide: Decide, more?: Partial<Guard.Decider<"No">>) => define("door", decide, more).make({ name: "db" })

/** Admits every call, and notes what its ticket is told. */
const recorder = (withRelease = false) => {
  const told: Array<string> = []
  const settle = ({ latency, verdict }: Guard.Outcome) => void told.push(`${verdict} ${latency}`)
  const release = () => void told.push("released")
  return { told, decide: () => Guard.admit(withRelease ? { settle, release } : settle) }
}

const dependency = Effect.fnUntraced(function*<const O extends Dependency.Options>(options: O) {
  class Db extends Dependency.Service<Db>()("db", options as never) {}
  const built = yield* Layer.build(Db.layer as Layer.Layer<Db>)
  return Context.get(built, Db) as unknown as Dependency.Shape<"db", O>
})

describe("a decision", () => {
  it.effect("to refuse starts nothing, and carries its reason and its wait", () =>
    Effect.gen(function*() {
      const door = yield* make(() => Guard.refuse("No", "3 seconds"))
      const error = yield* Effect.flip(door(Effect.die("started")))
      assert.isTrue(Rejection.from("db")(error))
      assert.strictEqual(error.message, `Guard "door" of "db" says no.`)
      assert.deepStrictEqual(error.retryAfter, Duration.seconds(3))
      assert.deepInclude(yield* door.stats, { admitted: 0, rejections: { No: 1, Closed: 0, CannotWait: 0 } })
    }))

  it.effect("to wait is made again after its time, or its Effect", () =>
    Effect.gen(function*() {
      const latch = yield* Latch.make()
      const waits: Array<number> = []
      const decisions = [Guard.wait(100), Guard.wait(latch.await), Guard.admit()]
      const door = yield* make(({ waited }) => decisions[waits.push(waited) - 1])
      const caller = yield* start(door(Effect.void))
      yield* TestClock.adjust(250)
      assert.include(yield* door.stats, { waiting: 1 })
      yield* latch.open
      yield* Fiber.join(caller)
      assert.deepStrictEqual(waits, [0, 100, 250])
      assert.include(yield* door.stats, { waiting: 0, admitted: 1 })
    }))

  it.effect("to wait past the deadline is a refusal at once, and a waiter that leaves is forgotten", () =>
    Effect.gen(function*() {
      const door = yield* make(() => Guard.wait(200))
      const timeout = yield* Timeout.make(100)
      assert.strictEqual(yield* resultOf(timeout(door(Effect.void))), "CannotWait")
      yield* Effect.flatMap(start(door(Effect.void)), Fiber.interrupt)
      assert.include(yield* door.stats, { waiting: 0 })
    }))

  it.effect("to wait is a refusal once 10,000 wait, and all of them are refused when the guard closes", () =>
    Effect.gen(function*() {
      const scope = yield* Scope.make()
      const door = yield* Scope.provide(make(() => Guard.wait(Effect.never)), scope)
      const waiters = yield* startMany(10_000, door(Effect.void))
      assert.strictEqual(yield* resultOf(door(Effect.void)), "CannotWait")
      yield* Scope.close(scope, Exit.void)
      yield* Fiber.awaitAll(waiters)
      assert.deepStrictEqual([...new Set(waiters.map(stateOf))], ["Closed"])
    }))

  it.effect("sees whose call it is, which attempt, and the time left", () =>
    Effect.gen(function*() {
      const calls: Array<Guard.Call> = []
      const Door = define("door", (call) => (calls.push(call), Guard.admit()))
      const retry = { times: 1, schedule: Schedule.spaced(100) }
      const db = yield* dependency({ guards: [Door()], retry, idempotent: true, deadline: 1000 })
      yield* start(Effect.fail("down").pipe(db.with({ key: 7 }), Execution.with({ priority: "low" })))
      yield* TestClock.adjust(100)
      assert.deepInclude(calls[1], { key: "7", priority: "low", attempt: 1, remaining: Duration.millis(900) })
    }))
})

describe.each([false, true])("a ticket (with release: %s)", (withRelease) => {
  const ended = (outcome: string) => withRelease ? [outcome, "released"] : [outcome]
  const classify = (error: unknown) => error === "odd" ? JSON.parse("") : error === "down" ? undefined : error

  it.effect.each<[string, Effect.Effect<unknown, unknown>]>([
    ["success 10", Effect.void],
    ["failure 10", Effect.fail("down")],
    ["answer 10", Effect.fail("answer")],
    ["throttled 10", Effect.fail("throttled")],
    ["unsent 10", Effect.fail("unsent")],
    ["failure 10", Effect.fail("odd")],
    ["failure 10", Effect.die("bug")],
    ["failure 50", Effect.never],
    ["none 10", Effect.interrupt],
    ["none 10", Effect.scoped(Effect.flatMap(Bulkhead.make({ name: "full", limit: 0 }), (full) => full(Effect.void)))]
  ])("is settled once, with the dependency's verdict: %#", ([outcome, work]) =>
    Effect.gen(function*() {
      const { decide, told } = recorder(withRelease)
      const db = yield* dependency({ guards: [define("door", decide)()], timeout: 50, classify })
      yield* start(db.protect(Effect.delay(work, 10)))
      yield* TestClock.adjust(100)
      assert.deepStrictEqual(told, ended(outcome))
    }))

  it.effect("is not charged for the wait in a bulkhead", () =>
    Effect.gen(function*() {
      const { decide, told } = recorder(withRelease)
      const bulkhead = { limit: 1, queue: { size: 1, maxWait: 1000 } }
      const db = yield* dependency({ guards: [define("door", decide)()], bulkhead })
      yield* startMany(2, db.protect(Effect.sleep(10)))
      yield* TestClock.adjust(100)
      assert.deepStrictEqual(told, [...ended("success 10"), ...ended("success 10")])
    }))

  it.effect("lasts until its Scope closes", () =>
    Effect.gen(function*() {
      const { decide, told } = recorder(withRelease)
      const door = yield* make(decide)
      yield* start(Effect.scoped(Effect.andThen(door.scoped, Effect.delay(Effect.fail("down"), 10))))
      assert.isEmpty(told)
      yield* TestClock.adjust(10)
      assert.deepStrictEqual(told, ended("failure 10"))
    }))

  it.effect("lasts until its Stream ends, whose latency is that of the first element", () =>
    Effect.gen(function*() {
      const { decide, told } = recorder(withRelease)
      const door = yield* make(decide)
      yield* start(Stream.runDrain(door.stream(
        Stream.mapEffect(Stream.make(1), () => Effect.sleep(10)).pipe(
          Stream.concat(Stream.fromEffect(Effect.sleep(20)))
        )
      )))
      yield* TestClock.adjust(29)
      assert.isEmpty(told)
      yield* TestClock.adjust(1)
      assert.deepStrictEqual(told, ended("success 10"))
    }))

  it.effect("is settled once when its Stream's reader stops early", () =>
    Effect.gen(function*() {
      const { decide, told } = recorder(withRelease)
      const door = yield* make(decide)
      yield* Stream.runHead(door.stream(Stream.concat(Stream.make(1), Stream.never)))
      assert.deepStrictEqual(told, ended("success 0"))
    }))

  it.effect("that throws harms no call, and is logged once", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const bug = () => JSON.parse("")
        const door = yield* make(() => Guard.admit({ settle: bug, release: withRelease ? bug : undefined }))
        assert.deepStrictEqual(yield* Effect.replicateEffect(door(Effect.succeed(1)), 2), [1, 1])
        assert.lengthOf(logs, 1)
        assert.include(logs[0], `Guard "door" of "db" threw`)
      })
    ))
})

it.effect.each([{}, { bulkhead: { limit: 1 } }])(
  "a ticket is settled at the timeout, and released only when the work has really ended: %j",
  (options) =>
    Effect.gen(function*() {
      const { decide, told } = recorder(true)
      const db = yield* dependency({ ...options, guards: [define("door", decide)()], timeout: 50 })
      const server = yield* FakeDependency.make({ ignoresCancellation: true })
      const caller = yield* start(db.protect(server.call))
      yield* TestClock.adjust(100)
      assert.deepStrictEqual([stateOf(caller), ...told], ["TimeoutError", "failure 50"])
      yield* server.finish
      yield* TestClock.adjust(1)
      assert.deepStrictEqual(told, ["failure 50", "released"])
    })
)

describe("a guard with a bug", () => {
  it.effect("kills only the call that it throws for, before or after a wait, and leaks nothing", () =>
    Effect.gen(function*() {
      const Door = define(
        "door",
        ({ key, waited }) =>
          key === undefined ? Guard.admit() : key === "later" && waited === 0 ? Guard.wait(10) : JSON.parse("")
      )
      const db = yield* dependency({ guards: [Door()], breaker: {}, retry: {}, idempotent: true })
      const callers = yield* Effect.forEach(["now", "later", undefined], (key) => start(db.with({ key })(Effect.void)))
      yield* TestClock.adjust(10)
      assert.deepStrictEqual(callers.map(stateOf), ["died", "died", "ok"])
      assert.include(yield* db.door.stats, { waiting: 0, admitted: 1 })
      assert.include((yield* Status.snapshot).compartments[0].calls, { active: 0 })
    }))

  it.effect.each([undefined, Guard.refuse("toString"), Effect.succeed(Guard.admit())])(
    "is told what it should have returned: %#",
    (decision) =>
      Effect.gen(function*() {
        const door = yield* make(() => decision as never)
        assert.include(yield* defectOf(door(Effect.void)), `Guard "door": expected admit, wait, or refuse`)
      })
  )

  it.effect("in its gauges or problems does not break the status", () =>
    observed(() =>
      Effect.gen(function*() {
        yield* make(() => Guard.admit(), { gauges: { size: () => JSON.parse("") }, problems: () => JSON.parse("") })
        assert.isNaN((yield* Status.snapshot).compartments[0].guards!.door.gauges.size)
      })
    ))

  it("in its definition is told at once", () => {
    assert.throws(() => define("my door", () => Guard.admit()), "kind: expected letters and digits")
    const options = { name: Guard.text({ default: "" }) }
    const make = () => ({ decide: () => Guard.admit() })
    assert.throws(() => Guard.define("door", { options, reasons: {}, make }), `"name"`)
  })
})

describe("in a dependency", () => {
  it.effect("guards are listed innermost first, and each has its own status", () =>
    observed(() =>
      Effect.gen(function*() {
        const asked: Array<string> = []
        const noting = <const K extends string>(kind: K) => define(kind, () => (asked.push(kind), Guard.admit()))()
        const db = yield* dependency({ guards: [noting("inner"), noting("outer")] })
        yield* db.protect(Effect.void)
        assert.deepStrictEqual(asked, ["outer", "inner"])
        assert.hasAllKeys((yield* Status.snapshot).compartments[0].guards, ["inner", "outer"])
      })
    ))

  it.effect.each([["door", "door"], ["retry"], ["drain"]].map((kinds) => ({ kinds })))(
    "guards of the kinds $kinds are a defect",
    ({ kinds }) =>
      Effect.gen(function*() {
        const guards = kinds.map((kind) => define(kind, () => Guard.admit())())
        assert.include(yield* defectOf(dependency({ guards })), "each of another kind")
      })
  )

  it.effect("a guard's make can use services and the layer's Scope", () =>
    Effect.gen(function*() {
      class Log extends Context.Service<Log, Array<string>>()("Log") {}
      const Door = Guard.define("door", {
        options: { label: Guard.text({ default: "a" }), loud: Guard.flag({ default: false }) },
        reasons: {},
        make: Effect.fnUntraced(function*({ label, loud }) {
          const log = yield* Log
          yield* Effect.addFinalizer(() => Effect.sync(() => log.push(`${label} ${loud}`)))
          return { decide: () => Guard.admit() }
        })
      })
      class Db extends Dependency.Service<Db>()("db", { guards: [Door({ loud: true })] }) {}
      const layer: Layer.Layer<Db, never, Log> = Db.layer
      const log: Array<string> = []
      yield* Db.protect(Effect.void).pipe(Effect.provide(layer), Effect.provideService(Log, log))
      assert.deepStrictEqual(log, ["a true"])
    }))

  it.effect("a drain lets a waiting call finish, refuses new ones, and refuses the waiters that outlast it", () =>
    Effect.gen(function*() {
      const Door = define("door", ({ key, waited }) => waited > 0 ? Guard.admit() : Guard.wait(Number(key)))
      const db = yield* dependency({ guards: [Door()], drain: 100 })
      const callers = yield* Effect.forEach([50, 500], (key) => start(db.with({ key })(Effect.void)))
      const drain = yield* start(db.drain)
      assert.strictEqual(yield* resultOf(db.protect(Effect.void)), "Closed")
      yield* TestClock.adjust(100)
      assert.deepStrictEqual([...callers, drain].map(stateOf), ["ok", "Closed", "ok"])
    }))
})

describe("a refusal is a rejection like those of the built-in policies", () => {
  const Door = define("door", () => Guard.refuse("No", "7 seconds"))

  it.effect("it is not retried or hedged, opens no breaker, and is what a fallback for rejections answers", () =>
    Effect.gen(function*() {
      const db = yield* dependency({ guards: [Door()], breaker: {}, retry: {}, hedge: { delay: 10 }, idempotent: true })
      const answer = Fallback.when(Rejection.from("db"), () => Effect.succeed("later"))
      const answers: Array<string> = yield* Effect.replicateEffect(answer(db.protect(Effect.succeed("now"))), 30)
      assert.notInclude(answers, "now")
      assert.include(yield* db.door.stats, { rejected: 30 })
      assert.include(yield* db.breaker.stats, { state: "Closed", calls: 0 })
    }))

  it.effect("a hedge that is refused, or told to wait, is not sent and fails nothing", () =>
    Effect.gen(function*() {
      for (const decision of [Guard.refuse("No"), Guard.wait(1)]) {
        const Once = define("door", ({ attempt }) => attempt === 0 ? Guard.admit() : decision)
        const db = yield* dependency({ guards: [Once()], hedge: { delay: 10, budget: false }, idempotent: true })
        const caller = yield* start(db.protect(Effect.sleep(50)))
        yield* TestClock.adjust(50)
        assert.strictEqual(stateOf(caller), "ok")
        assert.include(yield* db.door.stats, { admitted: 1, rejected: 0, waiting: 0 })
      }
    }))

  it.live("a server answers 503 with its Retry-After", () =>
    Effect.gen(function*() {
      const route = HttpRouter.add("GET", "/", HttpServerResponse.empty())
      const url = yield* serve(Layer.provide(route, ServerPolicy.layer(yield* Door.make({ name: "api" }))))
      const { headers, status } = yield* call(url)
      assert.deepStrictEqual([status, headers["retry-after"]], [503, "7"])
    }))

  testIn(Jobs.layerMemory)("a job waits as long as it is told, and spends no attempt", function*() {
    let asked = 0
    const door = yield* make(() => ++asked > 2 ? Guard.admit() : Guard.refuse("No", "7 seconds"))
    const jobs = yield* makeJobs(yield* limitOf(1), () => door(Effect.void), { maxAttempts: 1 })
    yield* jobs.offer(1)
    yield* pass(13_000)
    assert.strictEqual(asked, 2)
    yield* pass(2000)
    assert.include(jobs.log, "1 Succeeded #1")
  })
})
