import { assert, describe, it } from "@effect/vitest"
import { Cause, Clock, Effect, Exit, Fiber, Schedule } from "effect"
import { Bulkhead, type Status, Timeout, Work } from "effect-bulkhead"
import { dependency, finished, inTurn, pass, refused } from "../errors/support.ts"
import { defectOf, describeExit, observed, resultOf, start, stateOf } from "../support.ts"

const schedule = Schedule.spaced(10)

/** A promise that ignores its signal, and settles when the test says so. */
const slowCharge = () => {
  const pending: Array<(result: unknown) => void> = []
  const work = Work.tryPromise({ try: () => new Promise((resolve) => pending.push(resolve)), catch: (error) => error })
  return { work, settle: (result: unknown) => Effect.andThen(Effect.sync(() => pending.shift()!(result)), pass(0)) }
}

it.effect("`timeout` is longer, shorter or off for one call, and the next has the dependency's", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ timeout: 100, bulkhead: { limit: 5 } })
    const policies = [api.with({ timeout: "1 second" }), api.with({ timeout: 10 }), api.with({ timeout: Infinity })]
    const callers = yield* Effect.forEach([...policies, api.protect], (policy) => start(policy(Effect.sleep(500))))
    yield* pass(10)
    assert.deepStrictEqual(callers.map(stateOf), ["pending", "TimeoutError", "pending", "pending"])
    yield* pass(490)
    assert.deepStrictEqual(callers.map(stateOf), ["ok", "TimeoutError", "ok", "TimeoutError"])
  }))

it.effect("`timeout` is for each attempt and `deadline` for all, even where the dependency has neither", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ idempotent: true, retry: { schedule } })
    const { starts, work } = inTurn(Effect.never)
    const caller = yield* start(Effect.flip(api.with({ timeout: 100, deadline: 250 })(work)))
    yield* pass(250)
    assert.deepStrictEqual(starts, [0, 110, 220])
    assert.strictEqual(
      (yield* Fiber.join(caller) as Effect.Effect<Error>).message,
      `Call to "api" timed out after 250ms`
    )
  }))

it.effect("a deadline with no time left starts nothing, and is not held against the breaker", () =>
  Effect.gen(function*() {
    const api = yield* dependency({ breaker: {} })
    const { starts, work } = inTurn(Effect.void)
    assert.deepStrictEqual([yield* resultOf(api.with({ deadline: 0 })(work)), starts], ["TimeoutError", []])
    assert.include(yield* api.breaker.stats, { calls: 0 })
  }))

it.effect.each(
  [
    [{}, [0, 100, 310, 410]],
    [{ retry: false }, [0]],
    [{ retry: false, hedge: true }, [0, 100]],
    [{ hedge: false }, [0, 210]],
    [{ idempotent: false, hedge: true }, [0, 210]]
  ] as const
)("with %j, attempts start at %j", ([options, expected]) =>
  Effect.gen(function*() {
    const api = yield* dependency({ idempotent: true, retry: { schedule, times: 1 }, hedge: { delay: 100 } })
    const { starts, work } = inTurn(Effect.delay(Effect.fail(refused), 200))
    yield* finished(Effect.flip(api.with(options)(work)))
    assert.deepStrictEqual<ReadonlyArray<number>>(starts, expected)
  }))

it.effect.each<[unknown, string]>([
  [{ timeout: 0 }, "timeout: expected a duration above zero, got 0"],
  [{ timeout: "soon" }, `timeout: expected a duration above zero, got "soon"`],
  [{ timeout: NaN }, "timeout: expected a duration above zero, got NaN"],
  [{ deadline: -1 }, "deadline: expected a duration of zero or more, got -1"],
  [{ deadline: new Date(0) }, "deadline: expected a duration of zero or more"],
  [{ timeout: { duration: 100 } }, "timeout: expected a duration above zero"],
  [{ retry: { times: 1 } }, "retry: expected true or false"],
  [{ hedge: "no" }, "hedge: expected true or false"],
  [{ idempotent: "false" }, "idempotent: expected true or false"],
  [{ onLate: Effect.void }, "onLate: expected a function"],
  [{ timout: 100 }, `got "timout"`],
  [undefined, "options: expected an object, got undefined"]
])("with %j is a defect that says what is wrong, and starts nothing", ([options, message]) =>
  Effect.gen(function*() {
    const api = yield* dependency({ timeout: 100 })
    const { starts, work } = inTurn(Effect.void)
    const defect = yield* defectOf(api.with(options as {})(work))
    assert.include(defect, `Invalid call to dependency "api"`)
    assert.include(defect, message)
    assert.isEmpty(starts)
  }))

describe.each([["a bulkhead", { bulkhead: { limit: 5 } }], ["no bulkhead", {}]] as const)(
  "with %s, onLate",
  (_, base) => {
    it.effect("hears once how each timed-out attempt ended, and never of a call that was answered", () =>
      Effect.gen(function*() {
        const api = yield* dependency({ ...base, timeout: 100, idempotent: true, retry: { schedule, times: 1 } })
        const heard: Array<Exit.Exit<unknown, unknown>> = []
        const call = api.with({ onLate: (exit) => Effect.sync(() => heard.push(exit)) })
        const { settle, work } = slowCharge()
        yield* call(Work.promise(() => Promise.resolve()))
        yield* finished(Effect.flip(call(Effect.never)))
        assert.strictEqual(yield* finished(resultOf(call(work))), "TimeoutError")
        assert.isEmpty(heard)
        yield* settle("charged")
        yield* settle(Promise.reject("declined"))
        yield* pass(0)
        assert.deepStrictEqual(heard, [Exit.succeed("charged"), Exit.fail("declined")])
      }))

    it.effect("hears of a promise whose caller was interrupted, and the drain waits for both", () =>
      Effect.gen(function*() {
        const api = yield* dependency({ ...base, drain: 5000 })
        const heard: Array<string> = []
        const onLate = (exit: Exit.Exit<unknown, unknown>) =>
          Effect.delay(Effect.sync(() => heard.push(describeExit(exit))), 1000)
        const { settle, work } = slowCharge()
        yield* Fiber.interrupt(yield* start(api.with({ onLate })(Effect.map(work, String))))
        const drain = yield* start(api.drain)
        yield* settle("charged")
        assert.strictEqual(stateOf(drain), "pending")
        yield* pass(1000)
        assert.deepStrictEqual([heard, stateOf(drain)], [["ok"], "ok"])
      }))

    it.effect("hears of a promise that a dependency inside the call ran", () =>
      Effect.gen(function*() {
        const [api, inner] = [yield* dependency({ ...base, timeout: 100 }), yield* dependency(base, "inner")]
        const heard: Array<unknown> = []
        const { settle, work } = slowCharge()
        yield* finished(Effect.flip(work.pipe(inner.protect, api.with({ onLate: (exit) => void heard.push(exit) }))))
        yield* settle("charged")
        assert.deepStrictEqual(heard, [Exit.succeed("charged")])
      }))

    it.effect("has its caller's services, even when its own call ended long before", () =>
      Effect.gen(function*() {
        const [api, inner] = [yield* dependency({ ...base, timeout: 100 }), yield* dependency(base, "inner")]
        const times: Array<number> = []
        const onLate = () => Effect.map(Clock.currentTimeMillis, (now) => times.push(now))
        const { settle, work } = slowCharge()
        yield* finished(Effect.flip(work.pipe(inner.protect, api.with({ onLate }))))
        yield* settle("charged")
        yield* pass(0)
        assert.deepStrictEqual(times, [yield* Clock.currentTimeMillis])
      }))

    it.effect.each([false, true])(
      "can call the same dependency, which has one permit (draining: %s)",
      (draining) =>
        Effect.gen(function*() {
          const api = yield* dependency({
            ..."bulkhead" in base && { bulkhead: { limit: 1 } },
            timeout: 100,
            drain: 5000
          })
          const refunds: Array<string> = []
          const onLate = () => Effect.map(resultOf(api.protect(Effect.void)), (result) => refunds.push(result))
          const { settle, work } = slowCharge()
          yield* finished(Effect.flip(api.with({ onLate })(work)))
          if (draining) yield* start(api.drain)
          yield* settle("charged")
          yield* pass(0)
          assert.deepStrictEqual(refunds, ["ok"])
        })
    )

    it.effect("that throws is logged, and keeps nothing", () =>
      observed(({ logs }) =>
        Effect.gen(function*() {
          const api = yield* dependency({ ...base, timeout: 100, drain: 5000 })
          const { settle, work } = slowCharge()
          yield* finished(Effect.flip(api.with({ onLate: () => assert.fail("bug") })(work)))
          yield* settle("charged")
          assert.deepStrictEqual(logs, [`Error The onLate of a call to "api" failed`])
          assert.strictEqual(stateOf(yield* start(api.drain)), "ok")
        })
      ))
  }
)

describe("a TimeoutError and the late result of its work", () => {
  const callsIn = (events: Array<Status.Event>, tag: "TimedOut" | "LateResult") =>
    events.flatMap((event) => event._tag === tag ? [{ compartment: event.compartment, call: event.call }] : [])
  const expiryOf = (call: Effect.Effect<unknown, unknown>) =>
    Effect.map(finished(Effect.flip(call)), (error) => {
      assert(Timeout.isExpired(error))
      return { compartment: error.compartment, call: error.call! }
    })

  it.effect("name the same dependency, call, attempt and key", () =>
    observed(({ events }) =>
      Effect.gen(function*() {
        const api = yield* dependency({ timeout: 100, bulkhead: { limit: 5 }, retry: { schedule } }, "payments")
        const { settle, work } = slowCharge()
        const first = yield* expiryOf(api.with({ key: "order-1" })(work))
        const second = yield* expiryOf(api.with({ key: "order-2" })(inTurn(Effect.fail(refused), work).work))
        yield* Effect.replicateEffect(settle("charged"), 2)
        assert.deepStrictEqual(second, {
          compartment: "payments",
          call: { id: first.call.id + 1, attempt: 1, key: "order-2" }
        })
        assert.deepStrictEqual(callsIn(yield* events, "TimedOut"), [first, second])
        assert.deepStrictEqual(callsIn(yield* events, "LateResult"), [first, second])
      })
    ))

  it.effect("name the same call outside a dependency, whichever of timeout and bulkhead is inside", () =>
    observed(({ events }) =>
      Effect.gen(function*() {
        const timeout = yield* Timeout.make(100, { name: "db" })
        const bulkhead = yield* Bulkhead.make({ name: "db", limit: 5 })
        const { settle, work } = slowCharge()
        const errors = yield* Effect.forEach([work.pipe(timeout, bulkhead), work.pipe(bulkhead, timeout)], expiryOf)
        yield* Effect.replicateEffect(settle("charged"), 2)
        assert.deepStrictEqual(callsIn(yield* events, "LateResult"), errors)
      })
    ))

  it("and Effect's own TimeoutError is not taken for one", () =>
    assert.isFalse(Timeout.isExpired(new Cause.TimeoutError())))
})
