import { assert, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Layer, Metric, Scope, Stream } from "effect"
import { Balancer, Control, RateLimit, Rejection, Status, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { defectOf, resultOf, start, startMany, stateOf } from "../support.ts"
import { Down, paced, seeded, stateOfMember, statusOf, three, two, upstreams } from "./support.ts"

const each = { bulkhead: { limit: 1 } }
const names = Effect.map(Status.snapshot, ({ compartments }) => compartments.map(({ name }) => name))

it.effect("each member is a compartment in the status and the metrics", () =>
  seeded(Effect.gen(function*() {
    const replicas = yield* Balancer.make({
      name: "llm",
      members: { big: { limit: 8 }, small: { limit: 2 } },
      each: ({ limit }, name) => ({ description: name, bulkhead: { limit } }),
      pick: "in-order"
    })
    yield* replicas.run(() => Effect.void)
    assert.deepStrictEqual(yield* names, ["llm", "llm/big", "llm/small"])
    assert.deepStrictEqual((yield* statusOf("llm"))!.balancer, { members: 2, sick: 0 })
    assert.strictEqual((yield* statusOf("llm/small"))!.bulkhead!.limit, 2)
    const paths = (name: string) => Effect.map(statusOf(name), (status) => status!.options!.map(({ path }) => path))
    assert.includeMembers(yield* paths("llm"), ["pick", "slowStart"])
    assert.include(yield* paths("llm/small"), "bulkhead.limit")
    const calls = (yield* Metric.snapshot).filter(({ id }) => id === "balancer.member.calls.total")
    assert.deepStrictEqual(
      calls.map(({ attributes, state }) => [attributes!.compartment, "count" in state && state.count]),
      [["llm/big", 1], ["llm/small", 0]]
    )
  })))

it.effect("with no members a call is refused, until there are some", () =>
  seeded(Effect.gen(function*() {
    const replicas = yield* Balancer.make({ name: "search", members: {} as Record<string, string>, retry: {} })
    const error = yield* Effect.flip(replicas.run(Effect.succeed))
    assert.isTrue(Rejection.from("search")(error))
    assert.strictEqual(error.message, `Balancer "search" has no members: give it some with setMembers.`)
    assert.strictEqual(yield* resultOf(Stream.runDrain(replicas.stream(Stream.succeed))), "NoMembers")
    assert.strictEqual((yield* statusOf("search"))!.health, "degraded")
    yield* replicas.setMembers({ a: "a" })
    assert.strictEqual(yield* replicas.run(Effect.succeed), "a")
  })))

it.effect.each(["least-loaded", "in-order"] as const)(
  "a member that is added starts slowly (%s)",
  (pick) =>
    seeded(Effect.gen(function*() {
      const { call, calls, count } = upstreams()
      const replicas = yield* Balancer.make({ name: "search", members: two, pick })
      yield* replicas.setMembers({ c: "c", ...two })
      yield* paced(300, 0, replicas.run(call))
      assert.closeTo(count("c"), 22, 20)
      yield* TestClock.adjust("10 seconds")
      calls.length = 0
      yield* paced(300, 0, replicas.run(call))
      assert.isAbove(count("c"), 75)
    }))
)

it.effect("a removed member starts no calls, finishes those that run however long they take, and then goes", () =>
  seeded(Effect.gen(function*() {
    const { call } = upstreams({ a: Effect.as(Effect.sleep("1 minute"), "a") })
    const bulkhead = { limit: 1, queue: { size: 1, maxWait: "1 hour" } } as const
    const replicas = yield* Balancer.make({ name: "search", members: { a: "a" }, each: { bulkhead } })
    const callers = yield* startMany(2, replicas.run(call))
    yield* replicas.setMembers({ b: "b" })
    assert.strictEqual(yield* replicas.run(call), "b")
    assert.strictEqual(yield* stateOfMember("search/a"), "removed")
    yield* TestClock.adjust("2 minutes")
    assert.deepStrictEqual(yield* Fiber.joinAll(callers), ["a", "b"])
    assert.deepStrictEqual(yield* names, ["search", "search/b"])
  })))

it.effect("a member that is removed and added again still counts the work that it has", () =>
  seeded(Effect.gen(function*() {
    const replicas = yield* Balancer.make({ name: "search", members: { a: "old" }, each })
    let finish = () => {}
    yield* Fiber.interrupt(yield* start(replicas.run(() => Work.promise(() => new Promise<void>((f) => finish = f)))))
    yield* replicas.setMembers({})
    yield* replicas.setMembers({ a: "new" })
    assert.strictEqual(yield* resultOf(replicas.run(Effect.succeed)), "Full")
    yield* Effect.promise(async () => finish())
    assert.strictEqual(yield* replicas.run(Effect.succeed), "new")
  })))

it.effect("a new value under the same name changes the member's numbers", () =>
  seeded(Effect.gen(function*() {
    const replicas = yield* Balancer.make({ name: "db", members: { a: 1 }, each: (limit) => ({ bulkhead: { limit } }) })
    yield* start(replicas.run(() => Effect.never))
    yield* replicas.setMembers({ a: 3 })
    assert.include((yield* statusOf("db/a"))!.bulkhead, { limit: 3, active: 1 })
  })))

it.effect("Control changes the balancer and each member by its name", () =>
  seeded(Effect.gen(function*() {
    const retry = { times: 0, baseDelay: 1 }
    const replicas = yield* Balancer.make({
      name: "db",
      members: three,
      each: { breaker: {} },
      retry,
      idempotent: true
    })
    yield* Control.set("db", { pick: "in-order", retry: { times: 1 } })
    yield* Control.set("db/a", { breaker: { forcedOpen: true } })
    const { call, calls, does } = upstreams()
    yield* paced(10, 0, replicas.run(call))
    does.b = Effect.fail(new Down())
    yield* paced(1, 1, start(replicas.run(call)))
    assert.strictEqual(calls.join(""), "b".repeat(11) + "c")
  })))

it.effect("members that come and go leave nothing behind", () =>
  seeded(Effect.gen(function*() {
    const replicas = yield* Balancer.make({ name: "search", members: two, each })
    for (let index = 0; index < 50; index++) {
      yield* replicas.setMembers({ [index % 3]: "x" })
      yield* replicas.run(Effect.succeed)
    }
    assert.deepStrictEqual(yield* names, ["search", "search/1"])
    assert.strictEqual((yield* Status.snapshot).health, "healthy")
  })))

it.effect("if one new member cannot be made, the members stay as they were", () =>
  seeded(Effect.gen(function*() {
    const replicas = yield* Balancer.make({ name: "db", members: { a: 1 }, each: (limit) => ({ bulkhead: { limit } }) })
    assert.include(yield* defectOf(replicas.setMembers({ b: 2, c: -1 })), `"db/c":\n  bulkhead.limit`)
    assert.deepStrictEqual(yield* names, ["db", "db/a"])
    assert.strictEqual(yield* replicas.run(Effect.succeed), 1)
  })))

it.effect("closing refuses new calls, lets accepted ones retry, and stops the rest within one drain time", () =>
  seeded(Effect.gen(function*() {
    const scope = yield* Scope.make()
    const options = { name: "db", members: three, each, retry: {}, idempotent: true, drain: "3 seconds" } as const
    const replicas = yield* Scope.provide(Balancer.make(options), scope)
    let runs = 0
    const retried = yield* start(replicas.run(() => ++runs === 1 ? Effect.delay(Effect.fail("x"), 500) : Effect.void))
    const hung = yield* startMany(1, replicas.run(() => Effect.never))
    const closing = yield* start(Scope.close(scope, Exit.void))
    assert.strictEqual(yield* resultOf(replicas.run(Effect.succeed)), "Closed")
    yield* TestClock.adjust(2999)
    assert.deepStrictEqual([retried, ...hung, closing].map(stateOf), ["ok", "pending", "pending"])
    yield* TestClock.adjust(1)
    yield* Fiber.join(closing)
    assert.deepStrictEqual(hung.map(stateOf), ["interrupted"])
    yield* replicas.setMembers(two)
    assert.deepStrictEqual(yield* names, [])
  })))

it.effect.each<[object, string]>([
  [{ members: ["a", "b"] }, "members: expected an object with each member under its name"],
  [{ members: undefined }, "members: expected an object"],
  [{ pick: "random" }, `pick: expected "least-loaded" or "in-order"`],
  [{ each: { retry: {} } }, "each.retry: expected nothing here: it is an option of the balancer"],
  [{ members: {}, each: { bulkhead: { limt: 1 } } }, "bulkhead.limt"],
  [{ retry: { times: -1 } }, "retry.times"],
  [{ timeout: "1 second" }, "timeout: expected nothing here: it is an option of a member"]
])("bad options are named: %j", ([bad, message]) =>
  Effect.map(
    defectOf(Balancer.make({ name: "search", members: two, ...bad })),
    (defect) => assert.include(defect, message)
  ))

it.effect("a member's new address is not refused for the failures of its old one", () =>
  seeded(Effect.gen(function*() {
    const { call } = upstreams({ old: Effect.fail(new Down()) })
    const replicas = yield* Balancer.make({ name: "search", members: { a: "old" }, each: { breaker: {} } })
    yield* paced(30, 0, replicas.run(call))
    yield* replicas.setMembers({ a: "old" })
    assert.strictEqual(yield* resultOf(replicas.run(call)), "Open")
    yield* replicas.setMembers({ a: "new" })
    assert.strictEqual(yield* replicas.run(call), "new")
  })))

const onePerHour = { rateLimit: { limit: 1, window: "1 hour" } } as const

it.effect.each([["no store", Layer.empty], ["a store", RateLimit.layerMemory]] as const)(
  "a member that is removed and added again has spent what it had spent, with %s",
  ([, store]) =>
    seeded(Effect.gen(function*() {
      const replicas = yield* Balancer.make({ name: "llm", members: { a: "a" }, each: onePerHour })
      yield* replicas.run(Effect.succeed)
      for (let other = 0; other < 200; other++) {
        yield* replicas.setMembers({ [other]: "other" })
        yield* replicas.run(Effect.succeed)
      }
      yield* TestClock.adjust("59 minutes")
      yield* replicas.setMembers({ a: "a" })
      assert.strictEqual(yield* resultOf(replicas.run(Effect.succeed)), "Exceeded")
      yield* TestClock.adjust("1 minute")
      assert.strictEqual(yield* replicas.run(Effect.succeed), "a")
    })).pipe(Effect.provide(store))
)

/** A balancer whose one member has just opened its circuit, or that of one key, and has been removed. */
const removedWhileOpen = Effect.fnUntraced(function*(openFor: number, key?: string) {
  const { call } = upstreams({ old: Effect.fail(new Down()) })
  const breaker = { openFor, ...key !== undefined && { per: "key" as const } }
  const replicas = yield* Balancer.make({ name: "search", members: { a: "old" }, each: { breaker } })
  const run = resultOf(replicas.with({ key }).run(call))
  yield* paced(30, 0, run)
  yield* replicas.setMembers({})
  return { run, add: (a: string) => replicas.setMembers({ a }) }
})

it.effect.each([undefined, "tenant"])(
  "a member that is removed and added again keeps its open circuit, unless its value is new (key: %s)",
  (key) =>
    seeded(Effect.gen(function*() {
      const { add, run } = yield* removedWhileOpen(30_000, key)
      yield* TestClock.adjust("20 seconds")
      yield* add("old")
      assert.strictEqual(yield* run, "Open")
      yield* add("new")
      yield* TestClock.adjust("10 minutes")
      assert.deepStrictEqual([yield* run, yield* names], ["ok", ["search", "search/a"]])
    }))
)

it.effect.each([[30_000, 30_000], [3_600_000, 300_000]])(
  "a removed member whose circuit is open for %i ms goes after %i ms",
  ([openFor, kept]) =>
    seeded(Effect.gen(function*() {
      yield* removedWhileOpen(openFor)
      yield* TestClock.adjust(kept - 1)
      assert.strictEqual(yield* stateOfMember("search/a"), "removed")
      yield* TestClock.adjust(1)
      assert.deepStrictEqual(yield* names, ["search"])
    }))
)
