import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Logger, Metric, References, Stream } from "effect"
import { Bulkhead, Dependency, Status, Work } from "effect-bulkhead"
import { StatusRoute } from "effect-bulkhead/http"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { observed, start, startMany } from "../support.ts"

const status = Effect.map(Status.snapshot, ({ compartments }) => compartments[0])
const never = Work.promise(() => new Promise<void>(() => {}))

const isFailure = (error: unknown) => error !== "not found"
class Limited extends Dependency.Service<Limited>()("db", { bulkhead: { limit: 8 }, breaker: {}, isFailure }) {}
class Unlimited extends Dependency.Service<Unlimited>()("db", { breaker: {}, isFailure }) {}

const each = <E>(name: string, body: (Db: typeof Limited) => Effect.Effect<void, E, Limited>) =>
  it.effect.each([["with a bulkhead", Limited], ["without one", Unlimited as unknown as typeof Limited]] as const)(
    `${name}, %s`,
    ([, Db]) => observed(() => Effect.provide(body(Db), Db.layer))
  )

const callsOf = (Db: typeof Limited, millis: number) =>
  Effect.replicateEffect(Effect.andThen(start(Db.protect(Effect.sleep(millis))), TestClock.adjust(millis)), 30)

each("calls that hang with no timeout make it degraded, and are named", (Db) =>
  Effect.gen(function*() {
    yield* callsOf(Db, 100)
    const hung = yield* startMany(7, Effect.withSpan(Db.with({ key: "acme" })(Effect.never), "monthly report"))
    yield* TestClock.adjust("59 seconds")
    assert.strictEqual((yield* status).health, "healthy")
    yield* TestClock.adjust("421 seconds")
    const { degradedSince, holders, problems } = yield* status
    assert.deepStrictEqual(problems, [
      `calls that have run for far longer than usual: 7, the oldest for 8m, in "monthly report"`
    ])
    assert.strictEqual(degradedSince, new Date(63_000).toISOString())
    assert.deepStrictEqual(
      holders,
      Array(5).fill({ ageMillis: 480_000, state: "running", span: "monthly report", key: "acme" })
    )
    assert.deepInclude((yield* Metric.snapshot).find(({ id }) => id.endsWith(".overdue"))!.state, { value: 7 })
    yield* Fiber.interruptAll(hung)
    assert.doesNotHaveAnyKeys(yield* status, ["degradedSince"])
  }))

each("a hang from the very first call is noticed too", (Db) =>
  Effect.gen(function*() {
    yield* start(Db.protect(Effect.never))
    yield* TestClock.adjust("5 minutes")
    assert.strictEqual((yield* status).health, "degraded")
  }))

each("work that is always slow, and a long Stream, are healthy", (Db) =>
  Effect.gen(function*() {
    yield* callsOf(Db, 120_000)
    yield* start(Stream.runDrain(Db.stream(Stream.concat(Stream.make(1), Stream.never))))
    yield* TestClock.adjust("1 hour")
    yield* start(Db.protect(Effect.never))
    yield* TestClock.adjust("10 minutes")
    const { health, holders } = yield* status
    assert.deepStrictEqual([health, holders!.map(({ state }) => state)], ["healthy", ["streaming", "running"]])
  }))

each("outcomes are counted, and the last failure is kept past answers", (Db) =>
  Effect.gen(function*() {
    yield* TestClock.adjust("1 second")
    yield* Effect.ignore(Db.protect(Work.tryPromise(() => Promise.reject(new RangeError("disk full")))))
    yield* Effect.ignore(Db.protect(Effect.fail("not found")))
    yield* Db.protect(Effect.void)
    yield* Fiber.interrupt(yield* start(Db.protect(Effect.never)))
    yield* Db.use(({ breaker }) => breaker.forceOpen)
    yield* Effect.ignore(Db.protect(Effect.void))
    const { lastError, outcomes } = yield* status
    assert.deepStrictEqual(lastError, { at: "1970-01-01T00:00:01.000Z", message: "RangeError: disk full" })
    assert.deepStrictEqual(outcomes, { succeeded: 1, answered: 1, failed: 1, timedOut: 0, refused: 1, interrupted: 1 })
  }))

each("the status route shows keys and error text only if asked to", (Db) =>
  Effect.gen(function*() {
    yield* Effect.ignore(Db.protect(Effect.fail(new Error("password=hunter2"))))
    yield* start(Db.with({ key: "acme" })(Effect.never))
    const secretsShown = (options: StatusRoute.Options) =>
      Effect.gen(function*() {
        const response = yield* Effect.flatten(HttpRouter.toHttpEffect(StatusRoute.layer(options))).pipe(
          Effect.provideService(
            HttpServerRequest.HttpServerRequest,
            HttpServerRequest.fromWeb(new Request("http://localhost/status"))
          )
        )
        const text = yield* Effect.promise(() => HttpServerResponse.toWeb(response).text())
        return ["acme", "hunter2"].filter((secret) => text.includes(secret))
      }).pipe(Effect.scoped)
    assert.deepStrictEqual(yield* secretsShown({}), [])
    assert.deepStrictEqual(yield* secretsShown({ showKeys: true }), ["acme"])
    assert.deepStrictEqual(yield* secretsShown({ showErrors: true }), ["hunter2"])
  }))

it.effect.each([Limited, Unlimited as unknown as typeof Limited])(
  "a stuck warning says which call it is about, inside the policy and outside",
  (Db) => {
    const lines: Array<object> = []
    const logger = Logger.make(({ fiber }) => lines.push(fiber.getRef(References.CurrentLogAnnotations)))
    return Effect.gen(function*() {
      const outside = Db.protect(never).pipe(Effect.annotateLogs("order", 1), Effect.withSpan("checkout"))
      const inside = Db.protect(never.pipe(Effect.annotateLogs("order", 2), Effect.withSpan("refund")))
      yield* Fiber.interruptAll([yield* start(outside), yield* start(inside)])
      yield* TestClock.adjust("90 seconds")
      assert.containSubset(lines, [
        { compartment: "db", order: 1, span: "checkout" },
        { compartment: "db", order: 2, span: "refund" }
      ])
      const { degradedSince, holders } = yield* status
      assert.deepStrictEqual(holders!.map(({ span, state }) => `${span} ${state}`), ["checkout stuck", "refund stuck"])
      assert.strictEqual(degradedSince, new Date(60_000).toISOString())
    }).pipe(
      Effect.provide(Layer.provide(Db.layer, Logger.layer([logger]))),
      Effect.provideService(Metric.MetricRegistry, new Map())
    )
  }
)

it.effect("a bulkhead by itself has holders and a last error too", () =>
  observed(() =>
    Effect.gen(function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 2 })
      yield* Effect.exit(bulkhead(Effect.die("x".repeat(5000))))
      yield* start(bulkhead(Effect.never))
      const { holders, lastError } = yield* status
      assert.deepStrictEqual([holders, lastError!.message.length], [[{ ageMillis: 0, state: "running" }], 500])
    })
  ))
