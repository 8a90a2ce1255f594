import { assert, it } from "@effect/vitest"
import { Effect, Layer, Random, Schema, Stream } from "effect"
import { Dependency, Guard, Status } from "effect-bulkhead"
import { PrometheusMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { readFileSync } from "node:fs"
import { Throttle } from "../../examples/throttle/Throttle.ts"
import { type Env, file, fromEnv } from "../config/support.ts"
import { defectOf, observed, resultOf, startMany } from "../support.ts"

class Search extends Dependency.Service<Search>()("search", { guards: [Throttle({ k: 3 })] }) {}

const times = <A, E, R>(count: number, effect: Effect.Effect<A, E, R>) =>
  Random.withSeed(Effect.replicateEffect(resultOf(effect), count), 1)

const outage = times(100, Search.protect(Effect.fail("down")))
const stats = Search.use(({ throttle }) => throttle.stats)

/** The `k` in force, worked out from the rate of refusal after 99 requests and 10 accepts. */
const impliedK = Effect.gen(function*() {
  yield* times(10, Search.protect(Effect.void))
  yield* times(89, Search.protect(Effect.fail("down")))
  return Math.round((99 - 100 * (yield* stats).gauges.refusalRate) / 10)
})

const configured = (yaml: string, env: Env = {}) =>
  Layer.provide(Dependency.layerConfig(Search), Layer.provide(file("limits.yaml", yaml), fromEnv(env)))

it("the example is short, and imports only the package", () => {
  const source = readFileSync("examples/throttle/Throttle.ts", "utf8")
  assert.isAtMost(source.split("\n").length, 60)
  assert.deepStrictEqual(source.match(/from ".*"/g)?.[0], `from "effect-bulkhead"`)
  assert.lengthOf(source.match(/^import/gm)!, 1)
})

it.effect("it sends about k times what an overloaded dependency accepts, and everything once that is over", () =>
  Effect.gen(function*() {
    let sent = 0
    for (let second = 0; second < 30; second++) {
      sent = 0
      yield* Effect.replicateEffect(
        Effect.ignore(Search.protect(Effect.suspend(() => ++sent > 10 ? Effect.fail("busy") : Effect.void))),
        100
      )
      yield* TestClock.adjust("1 second")
    }
    assert.closeTo(sent, 30, 12)
    assert.closeTo((yield* stats).gauges.refusalRate, 0.7, 0.02)
    yield* TestClock.adjust("30 minutes")
    assert.notInclude(yield* times(100, Search.protect(Effect.void)), "Throttled")
  }).pipe(Effect.provide(Search.layer), Random.withSeed(1)))

it.effect("a burst of calls that are still running is not refused", () =>
  Effect.gen(function*() {
    yield* startMany(100, Search.protect(Effect.never))
    assert.include(yield* stats, { admitted: 100, rejected: 0 })
  }).pipe(Effect.provide(Search.layer)))

it.effect("its rejection is typed, says what happened, and survives JSON", () =>
  Effect.gen(function*() {
    yield* outage
    const error: Guard.GuardError<"search", "throttle", "Throttled" | Guard.CommonReason> = yield* Effect.flip(
      Random.withSeed(Search.protect(Effect.void), 1)
    )
    // @ts-expect-error It has no other reasons.
    assert.isFalse(error.reason._tag === "Full")
    assert.isTrue(Search.refused(error))
    const codec = Schema.fromJsonString(Guard.GuardError)
    assert.strictEqual(
      Schema.decodeSync(codec)(Schema.encodeSync(codec)(error)).message,
      `Guard "throttle" of "search" is holding calls back, as the dependency has accepted few of late.`
    )
  }).pipe(Effect.provide(Search.layer)))

it.effect("it has metrics, events and a status, which recovers with no further call", () =>
  observed(({ events }) =>
    Effect.gen(function*() {
      const refused = (yield* outage).filter((result) => result === "Throttled").length
      const of = `compartment="search",guard="throttle"`
      assert.includeMembers((yield* PrometheusMetrics.format()).split("\n"), [
        `guard_admitted_total{${of}} ${100 - refused}`,
        `guard_rejections_total{${of},reason="Throttled"} ${refused}`,
        `guard_waiting{${of}} 0`,
        `guard_gauge{${of},name="refusalRate"} ${100 / 101}`
      ])
      assert.lengthOf(yield* events, refused)
      assert.deepInclude((yield* Status.snapshot).compartments[0], {
        problems: ["the throttle refuses most calls"],
        guards: { throttle: yield* stats }
      })
      yield* TestClock.adjust("20 minutes")
      assert.strictEqual((yield* Status.snapshot).health, "healthy")
    }).pipe(Effect.provide(Search.layer))
  ))

it.effect("it counts Streams, and refuses them before they start", () =>
  Effect.gen(function*() {
    let started = 0
    const source = Stream.suspend(() => Stream.concat(Stream.make(++started), Stream.fail("down")))
    const results = yield* times(100, Stream.runDrain(Search.stream(source)))
    assert.isBelow(started, 15)
    assert.lengthOf(results.filter((result) => result === "Throttled"), 100 - started)
  }).pipe(Effect.provide(Search.layer)))

it.effect("its options come from the code, layerWith, a file and the environment", () =>
  Effect.gen(function*() {
    const yaml = "search:\n  throttle: { k: 5, memory: 1 minute }"
    assert.strictEqual(yield* Effect.provide(impliedK, Search.layer), 3)
    assert.strictEqual(yield* Effect.provide(impliedK, Search.layerWith({ throttle: { k: 4 } })), 4)
    assert.strictEqual(yield* Effect.provide(impliedK, configured(yaml)), 5)
    assert.strictEqual(yield* Effect.provide(impliedK, configured(yaml, { SEARCH_THROTTLE_K: "6" })), 6)
  }))

it.effect.each<[string, Env, string]>([
  ["search:\n  throttle: { memroy: 5s }", {}, `did you mean "memory"?`],
  ["search:\n  throtle: { k: 5 }", {}, `did you mean "throttle"?`],
  ["serach:\n  throttle: { k: 5 }", {}, `did you mean "search"?`],
  ["search:\n  throttle: { k: 0.5 }", {}, "throttle.k: expected a number from 1"],
  ["", { SEARCH_THROTTLE_MEMROY: "5s" }, "did you mean SEARCH_THROTTLE_MEMORY?"],
  ["", { SEARCH_THROTLE_K: "5" }, "did you mean SEARCH_THROTTLE_K?"],
  ["", { SEARCH_THROTTLE_MEMORY: "30" }, "needs a unit"]
])("a mistake in configuration stops the start: %j", ([yaml, env, expected]) =>
  Effect.gen(function*() {
    assert.include((yield* Effect.flip(Layer.build(configured(yaml, env)))).message, expected)
  }))

it.effect("a mistake in code is a compile error and a defect", () =>
  Effect.gen(function*() {
    // @ts-expect-error
    class Typo extends Dependency.Service<Typo>()("typo", { guards: [Throttle({ memroy: 5000 })] }) {}
    assert.include(yield* defectOf(Layer.build(Typo.layer)), `did you mean "memory"?`)
    // @ts-expect-error
    assert.include(yield* defectOf(Layer.build(Search.layerWith({ throttle: { kk: 4 } }))), "throttle.kk: unknown key")
    assert.include(yield* defectOf(Throttle.make({ name: "a", k: 0 })), `guard "throttle" of "a"`)
  }))
