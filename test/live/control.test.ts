import { assert, describe, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch, Layer, Schedule, Schema } from "effect"
import { Bulkhead, CircuitBreaker, Control, Dependency, Status } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { file, fromEnv } from "../config/support.ts"
import { observed, resultOf, start, startMany, stateOf } from "../support.ts"
import { compartment, optionOf, refusalOf } from "./support.ts"

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  bulkhead: { limit: 2, queue: { size: 4, maxWait: "1 hour" }, partitions: { checkout: {} } },
  breaker: {}
}) {}

const live = <A, E>(test: (logs: Array<string>) => Effect.Effect<A, E, Delivery>) =>
  observed(({ logs }) => Effect.provide(test(logs), Delivery.layer))

const limit = optionOf("delivery", "bulkhead.limit")
const call = resultOf(Delivery.protect(Effect.void))

describe("update", () => {
  it.effect("a raised limit starts waiters at once, and a lowered one interrupts nobody", () =>
    live(() =>
      Effect.gen(function*() {
        const latch = yield* Latch.make()
        const calls = yield* startMany(5, Delivery.protect(latch.await))
        yield* Delivery.update({ bulkhead: { limit: 4 } })
        assert.include((yield* compartment("delivery")).bulkhead, { active: 4, queued: 1 })
        yield* Delivery.update({ bulkhead: { limit: 1 } })
        assert.include((yield* compartment("delivery")).bulkhead, { limit: 1, active: 4, queued: 1 })
        yield* latch.open
        yield* TestClock.adjust(1)
        assert.deepStrictEqual(calls.map(stateOf), Array(5).fill("ok"))
      })
    ))

  it.effect("a waiter that a change starts sees all of that change", () =>
    live(() =>
      Effect.gen(function*() {
        yield* startMany(2, Delivery.protect(Effect.never))
        const waiter = yield* start(Delivery.protect(call))
        yield* Delivery.update({ bulkhead: { limit: 4 }, breaker: { forcedOpen: true } })
        assert.strictEqual(yield* Fiber.join(waiter), "ForcedOpen")
      })
    ))

  it.effect("so does one that has waited for a rate limit", () =>
    observed(() =>
      Effect.gen(function*() {
        const rateLimit = { limit: 1, window: "1 minute", queue: { size: 1, maxWait: "1 hour" } } as const
        class Api extends Dependency.Service<Api>()("api", { rateLimit, breaker: {} }) {}
        const api = yield* Effect.provide(Api, yield* Layer.build(Api.layer))
        yield* api.protect(Effect.void)
        const waiter = yield* start(api.protect(resultOf(api.protect(Effect.void))))
        yield* api.update({ rateLimit: { limit: 9 }, breaker: { forcedOpen: true } })
        assert.strictEqual(yield* Fiber.join(waiter), "ForcedOpen")
      })
    ))

  it.effect("a new timeout is for new calls, through policies that were kept from before too", () =>
    live(() =>
      Effect.gen(function*() {
        const { protect, timeout } = yield* Delivery
        const running = yield* start(protect(Effect.never))
        yield* Delivery.update({ timeout: { seconds: 1 } })
        const later = [yield* start(protect(Effect.never)), yield* start(timeout(Effect.never))]
        yield* TestClock.adjust("1 second")
        assert.deepStrictEqual([running, ...later].map(stateOf), ["pending", "TimeoutError", "TimeoutError"])
      })
    ))

  it.effect("a change with one mistake changes nothing, and the error names the cause", () =>
    live((logs) =>
      Effect.gen(function*() {
        const before = (yield* compartment("delivery")).options
        const cases: Array<readonly [object, string]> = [
          [{ breaker: { failureRate: 50 } }, "breaker.failureRate: expected a rate"],
          [{ breaker: { probs: 1 } }, `breaker.probs: unknown key; did you mean "probes"?`],
          [{ breaker: { window: { calls: 5, duration: "1s" } } }, "either calls or duration"],
          [{ breaker: { openFor: Schedule.spaced(100) } }, "breaker.openFor: expected a number"],
          [{ breaker: true }, "breaker: expected keys under it"],
          [{ breaker: { probes: null } }, "got null"],
          [{ breaker: { probes: NaN } }, "breaker.probes: expected a whole number"],
          [{ retry: { times: 1 } }, "has no retry in its code"],
          [{ classify: () => "answer" }, "classify: can be set only in code"],
          [{ drain: "30" }, "needs a unit"],
          [{ bulkhead: { partitions: { reports: { max: 1 } } } }, "partitions.reports: unknown key"],
          [{ bulkhead: { partitions: { checkout: { reserved: 3 } } } }, "at least the 3 permits"],
          [JSON.parse(`{ "__proto__": { "idempotent": true } }`), "__proto__: unknown key"]
        ]
        for (const [mistake, expected] of cases) {
          const changes = { timeout: "5 seconds", ...mistake } as never
          assert.include(yield* refusalOf(Delivery.update(changes)), expected)
          assert.include(yield* refusalOf(Control.set("delivery", changes)), expected)
        }
        assert.include(yield* refusalOf(Delivery.update(null as never)), "expected an object of options")
        assert.deepStrictEqual((yield* compartment("delivery")).options, before)
        assert.deepStrictEqual(logs, [])
      })
    ))

  it.effect("a limit that is given ends a resize, even if the option had that value, and other changes do not", () =>
    live(() =>
      Effect.gen(function*() {
        const { bulkhead } = yield* Delivery
        const changes = { bulkhead: { limit: 2 } }
        for (
          const give of [Delivery.update(changes), Control.set("delivery", changes)].flatMap((each) => [each, each])
        ) {
          yield* bulkhead.resize(0)
          yield* Delivery.update({ bulkhead: { queue: { size: 9 } } })
          assert.strictEqual((yield* bulkhead.stats).limit, 0)
          yield* give
          assert.strictEqual((yield* bulkhead.stats).limit, 2)
        }
      })
    ))

  it.effect("a waiter that a change starts can make the next change", () =>
    live(() =>
      Effect.gen(function*() {
        yield* startMany(2, Delivery.protect(Effect.never))
        yield* start(Delivery.protect(Delivery.update({ bulkhead: { limit: 7 } })))
        yield* Delivery.update({ bulkhead: { limit: 3 } })
        yield* TestClock.adjust(1)
        assert.strictEqual((yield* compartment("delivery")).bulkhead!.limit, 7)
      })
    ))
})

describe("Control", () => {
  it.effect("each source lies over the last, and clearing goes back to what is beneath", () =>
    observed(({ logs }) =>
      Effect.gen(function*() {
        const paths = ["breaker.probes", "bulkhead.queue.size", "timeout", "bulkhead.limit"]
        assert.deepStrictEqual(
          yield* Effect.forEach(paths, (path) => optionOf("delivery", path)),
          ["3 (default)", "4 (code)", "1s 500ms (file)", "4 (environment)"]
        )
        yield* Control.set("delivery", { bulkhead: { limit: "6" } })
        yield* Delivery.update({ bulkhead: { limit: 5 } })
        assert.strictEqual(yield* limit, "6 (control)")
        Schema.encodeSync(Status.Status)(yield* Status.snapshot)
        yield* Control.clear("delivery")
        assert.strictEqual((yield* compartment("delivery")).bulkhead!.limit, 5)
        assert.deepStrictEqual(logs.filter((line) => line.includes("Options")), [
          `Info Options of "delivery": bulkhead.limit changed from 4 (environment) to 6 (control)`,
          `Warn Options of "delivery": the new bulkhead.limit (update) is not in force, as 6 (control) lies over it`,
          `Info Options of "delivery": bulkhead.limit changed from 6 (control) to 5 (update)`
        ])
      }).pipe(Effect.provide(Delivery.layerConfig.pipe(
        Layer.provide(file("limits.yaml", "delivery: { timeout: 1.5s, bulkhead: { limit: 3 } }")),
        Layer.provide(fromEnv({ DELIVERY_BULKHEAD_LIMIT: "4" }))
      )))
    ))

  it.effect("each value expires at its own time, and a newer value replaces an older one with its expiry", () =>
    live(() =>
      Effect.gen(function*() {
        yield* Control.set("delivery", { bulkhead: { limit: 5 } }, { expiresIn: "1 minute" })
        yield* Control.set("delivery", { breaker: { forcedOpen: true } }, { expiresIn: Duration.hours(1) })
        yield* Control.set("delivery", { bulkhead: { limit: 6 } }, { expiresIn: "2 hours" })
        yield* TestClock.adjust("59 minutes")
        assert.deepStrictEqual([yield* call, yield* limit], ["ForcedOpen", "6 (control)"])
        assert.deepInclude((yield* compartment("delivery")).options!, {
          path: "breaker.forcedOpen",
          value: true,
          source: "control",
          expiresInMillis: 60_000
        })
        yield* TestClock.adjust("1 minute")
        assert.deepStrictEqual([yield* call, yield* limit], ["ok", "6 (control)"])
        yield* TestClock.adjust("1 hour")
        assert.strictEqual(yield* limit, "2 (code)")
      })
    ))

  it.effect("a value that rested on an expired one is set aside, and the status says so", () =>
    live(() =>
      Effect.gen(function*() {
        yield* Control.set("delivery", { bulkhead: { limit: 10 } }, { expiresIn: "1 minute" })
        const reserve = { bulkhead: { partitions: { checkout: { reserved: 5 } } } }
        assert.include(yield* refusalOf(Delivery.update(reserve)), "at least the 5 permits")
        yield* Control.set("delivery", reserve)
        yield* Control.set("delivery", { timeout: "9 seconds" })
        yield* TestClock.adjust("1 minute")
        assert.deepStrictEqual([yield* limit, yield* optionOf("delivery", "timeout")], ["2 (code)", "9s (control)"])
        assert.include((yield* compartment("delivery")).problems.join(), "is not in force")
        yield* Control.clear("delivery")
        assert.strictEqual((yield* compartment("delivery")).health, "healthy")
      })
    ))

  it.effect("an unknown name and a bad expiry are errors", () =>
    live(() =>
      Effect.gen(function*() {
        assert.include(yield* refusalOf(Control.set("delivry", { mode: "off" })), `did you mean "delivery"?`)
        assert.include(yield* refusalOf(Control.clear("nothing")), `Nothing named "nothing" is running`)
        assert.include(yield* refusalOf(Control.set("delivery", { mode: "off" }, { expiresIn: 0 })), "expiresIn")
      })
    ))

  it.effect("resetBreaker closes a breaker that failed or that Control forced open, and leaves other values", () =>
    live(() =>
      Effect.gen(function*() {
        yield* Effect.replicateEffect(Effect.ignore(Delivery.protect(Effect.fail("down"))), 20)
        assert.strictEqual(yield* call, "Open")
        yield* Control.resetBreaker("delivery")
        assert.strictEqual(yield* call, "ok")
        yield* Control.set("delivery", { breaker: { forcedOpen: true }, bulkhead: { limit: 5 } })
        yield* Control.resetBreaker("delivery")
        assert.deepStrictEqual([yield* call, yield* limit], ["ok", "5 (control)"])
        yield* Delivery.update({ breaker: { forcedOpen: true } })
        assert.include(yield* refusalOf(Control.resetBreaker("delivery")), "is true (update)")
      })
    ))

  it.effect("its values end with the dependency", () =>
    observed(() =>
      Effect.gen(function*() {
        yield* Effect.provide(Control.set("delivery", { breaker: { forcedOpen: true } }), Delivery.layer)
        assert.strictEqual(yield* Effect.provide(call, Delivery.layer), "ok")
      })
    ))

  it.effect("it reaches policies that stand by themselves, each with its own options", () =>
    observed(() =>
      Effect.gen(function*() {
        const breaker = yield* CircuitBreaker.make({ name: "mail" })
        const bulkhead = yield* Bulkhead.make({ name: "mail", limit: 1 })
        yield* Control.set("mail", { breaker: { forcedOpen: true }, bulkhead: { limit: 3 } }, { expiresIn: "1 minute" })
        assert.deepStrictEqual([yield* breaker.state, (yield* bulkhead.stats).limit], ["ForcedOpen", 3])
        yield* TestClock.adjust("1 minute")
        assert.strictEqual(yield* breaker.state, "Closed")
      })
    ))
})
