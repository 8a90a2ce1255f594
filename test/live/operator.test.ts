import { assert, it } from "@effect/vitest"
import { Effect, Layer, Schedule } from "effect"
import { Control, Dependency, Guard, Limit } from "effect-bulkhead"
import { FleetControl, FleetStore } from "effect-bulkhead/fleet"
import { StatusRoute } from "effect-bulkhead/http"
import { serve } from "../http/support.ts"
import { observed } from "../support.ts"
import { optionOf, refusalOf } from "./support.ts"

const Signed = Guard.define("signed", {
  options: { token: Guard.text({ default: "123456" }), age: Guard.duration({ default: "90 seconds" }) },
  reasons: { No: "says no" },
  make: () => ({ decide: () => Guard.admit() })
})

class Api extends Dependency.Service<Api>()("api", {
  timeout: "2 seconds",
  bulkhead: { limit: 2 },
  retry: {},
  guards: [Signed()]
}) {}

const inFleet = Api.layer.pipe(Layer.provide(FleetControl.layer), Layer.provide(FleetStore.layerMemory))

const test = <E>(name: string, body: (logs: Array<string>) => Effect.Effect<void, E, Api>) =>
  it.effect(name, () => observed(({ logs }) => Effect.provide(body(logs), inFleet)))

const limit = optionOf("api", "bulkhead.limit")

test("a name in the wrong case is not taken for another process's", () =>
  Effect.gen(function*() {
    assert.include(yield* refusalOf(Control.clear("API")), `did you mean "api"?`)
    assert.include(yield* refusalOf(Control.set("Api", { mode: "off" })), `did you mean "api"?`)
  }))

test("Control asks for the unit of a small number, which may be meant as seconds", () =>
  Effect.gen(function*() {
    assert.include(yield* refusalOf(Control.set("api", { timeout: 5 })), "needs a unit")
    assert.include(yield* refusalOf(Control.set("api", { mode: "off" }, { expiresIn: 60 })), "needs a unit")
    yield* Control.set("api", { timeout: 500 })
    assert.strictEqual(yield* optionOf("api", "timeout"), "500ms (control)")
  }))

test("Control takes a path as the status prints it, and logs one line", (logs) =>
  Effect.gen(function*() {
    yield* Control.set("api", { "bulkhead.limit": 4 })
    assert.deepStrictEqual(logs, [`Info Options of "api": bulkhead.limit changed from 2 (code) to 4 (control)`])
  }))

test("an update that lies beneath a control gets a warning", (logs) =>
  Effect.gen(function*() {
    yield* Control.set("api", { bulkhead: { limit: 4 } })
    yield* Api.update({ bulkhead: { limit: 9 } })
    assert.include(logs.at(-1), "the new bulkhead.limit (update) is not in force, as 4 (control) lies over it")
  }))

test("the status shows a resize for as long as it holds", () =>
  Effect.gen(function*() {
    const { bulkhead } = yield* Api
    yield* bulkhead.resize(Limit.adaptive({ min: 3, max: 7 }))
    assert.deepStrictEqual([yield* limit, yield* optionOf("api", "bulkhead.limit.max")], ["unset", "7 (resize)"])
    yield* bulkhead.resize(0)
    yield* Api.update({ timeout: "1 second" })
    assert.strictEqual(yield* limit, "0 (resize)")
    yield* Api.update({ bulkhead: { limit: 2 } })
    assert.strictEqual(yield* limit, "2 (update)")
  }))

test("the status has the defaults that are in force, and no others", () =>
  Effect.scoped(Effect.gen(function*() {
    assert.deepStrictEqual(
      yield* Effect.forEach(
        ["bulkhead.stuckAfter", "retry.times", "retry.budget.ratio"],
        (path) => optionOf("api", path)
      ),
      ["1m (default)", "2 (default)", "0.2 (default)"]
    )
    class Own extends Dependency.Service<Own>()("own", { retry: { schedule: Schedule.recurs(5) } }) {}
    yield* Layer.build(Own.layer)
    assert.strictEqual(yield* optionOf("own", "retry.times"), "unset")
  })))

test("the status route hides a guard's text unless asked", () =>
  Effect.scoped(Effect.gen(function*() {
    const read = (options: StatusRoute.Options) =>
      Effect.flatMap(
        serve(StatusRoute.layer(options)),
        (url) => Effect.promise(async () => (await fetch(`${url}/status`)).text())
      )
    const text = yield* read({})
    assert.notInclude(text, "123456")
    assert.include(text, "1m 30s")
    assert.include(yield* read({ showKeys: true }), "123456")
  })))
