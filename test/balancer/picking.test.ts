import { assert, describe, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Random } from "effect"
import { Balancer, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { resultOf, start, startMany } from "../support.ts"
import { Busy, classify, Down, paced, seeded, stateOfMember, statusOf, three, two, upstreams } from "./support.ts"

const down = Effect.fail(new Down())

describe("least loaded", () => {
  it.effect("members that are alike share the calls, and one seed gives one order", () =>
    Effect.gen(function*() {
      const order = Effect.gen(function*() {
        const replicas = yield* Balancer.make({ name: "search", members: three })
        return (yield* Effect.replicateEffect(replicas.run(Effect.succeed), 300)).join("")
      })
      const first = yield* Random.withSeed(order, 1)
      for (const name of "abc") assert.closeTo(first.split(name).length - 1, 100, 30)
      assert.strictEqual(yield* Random.withSeed(order, 1), first)
      assert.notStrictEqual(yield* Random.withSeed(order, 2), first)
    }))

  it.effect("a slow member is avoided, and gets its share again once it is quick", () =>
    seeded(Effect.gen(function*() {
      const takes = (millis: number) => Effect.as(Effect.sleep(millis), "ok")
      const { call, calls, count, does } = upstreams({ a: takes(200), b: takes(10), c: takes(10) })
      const replicas = yield* Balancer.make({ name: "search", members: three })
      yield* paced(200, 250, start(replicas.run(call)))
      assert.isAtMost(count("a"), 5)
      does.a = takes(10)
      yield* paced(60, 1000, start(replicas.run(call)))
      calls.length = 0
      yield* paced(90, 50, start(replicas.run(call)))
      assert.isAbove(count("a"), 15)
    })))

  it.effect("work that was abandoned counts as load until it really ends", () =>
    seeded(Effect.gen(function*() {
      const replicas = yield* Balancer.make({ name: "search", members: two })
      let busy = "", finish = () => {}
      const hang = (name: string) => Work.promise(() => new Promise<void>((done) => (busy = name, finish = done)))
      yield* Fiber.interrupt(yield* start(replicas.run(hang)))
      const next = Effect.replicateEffect(replicas.run(Effect.succeed), 20)
      assert.notInclude(yield* next, busy)
      assert.strictEqual((yield* statusOf(`search/${busy}`))!.member!.active, 1)
      yield* Effect.promise(async () => finish())
      assert.include(yield* next, busy)
    })))

  it.effect.each([new Down(), new Busy({}), new Busy({ retryAfter: 5000 })])(
    "a member that fails at once with %s attracts no traffic",
    (error) =>
      seeded(Effect.gen(function*() {
        const answer = Effect.as(Effect.sleep(50), "ok")
        const { call, count } = upstreams({ a: Effect.fail(error), b: answer, c: answer })
        const replicas = yield* Balancer.make({ name: "search", members: three, classify })
        yield* paced(300, 10, start(replicas.run(call)))
        assert.isAtMost(count("a"), 7)
      }))
  )

  it.effect("answers such as not found do not count against a member", () =>
    seeded(Effect.gen(function*() {
      const { call, count } = upstreams({ a: down })
      const replicas = yield* Balancer.make({ name: "search", members: two, isFailure: () => false })
      yield* paced(100, 0, replicas.run(call))
      assert.closeTo(count("a"), 50, 15)
    })))

  it.effect("when most members are sick, all are used", () =>
    seeded(Effect.gen(function*() {
      const failLater = Effect.andThen(Effect.sleep(10), down)
      const { call, calls, count } = upstreams({ a: failLater, b: failLater, c: Effect.as(Effect.sleep(10), "c") })
      const replicas = yield* Balancer.make({ name: "search", members: three })
      yield* startMany(30, replicas.run(call))
      yield* TestClock.adjust(10)
      assert.deepStrictEqual((yield* statusOf("search"))!.problems, ["2 of 3 members are sick"])
      calls.length = 0
      yield* startMany(90, replicas.run(call))
      for (const name of "abc") assert.isAbove(count(name), 5)
    })))

  it.effect("a member that returns starts slowly", () =>
    seeded(Effect.gen(function*() {
      const { call, calls, count, does } = upstreams({ a: Effect.andThen(Effect.sleep(1), down) })
      does.b = Effect.as(Effect.sleep(1), "b")
      const replicas = yield* Balancer.make({ name: "search", members: two })
      yield* startMany(20, replicas.run(call))
      yield* TestClock.adjust(1)
      assert.strictEqual(yield* stateOfMember("search/a"), "sick")
      delete does.a
      delete does.b
      yield* TestClock.adjust("1 second")
      calls.length = 0
      yield* paced(200, 0, replicas.run(call))
      assert.strictEqual(yield* stateOfMember("search/a"), "warming")
      assert.closeTo(count("a"), 18, 15)
      yield* TestClock.adjust("10 seconds")
      calls.length = 0
      yield* paced(200, 0, replicas.run(call))
      assert.isAbove(count("a"), 70)
    })))
})

describe("in order", () => {
  it.effect("fails over to the next member, and goes back", () =>
    seeded(Effect.gen(function*() {
      const { call, calls, count, does } = upstreams()
      const replicas = yield* Balancer.make({ name: "db", members: three, pick: "in-order" })
      yield* paced(10, 0, replicas.run(call))
      assert.strictEqual(count("a"), 10)
      does.a = does.b = down
      calls.length = 0
      yield* paced(15, 0, replicas.run(call))
      assert.strictEqual(calls.join(""), "aaaaabbbbbccccc")
      delete does.a
      yield* TestClock.adjust("1 minute")
      calls.length = 0
      yield* paced(10, 0, replicas.run(call))
      assert.strictEqual(count("a"), 10)
    })))

  it.effect("a member that stays sick costs one call in ten seconds", () =>
    seeded(Effect.gen(function*() {
      const { call } = upstreams({ a: down })
      const replicas = yield* Balancer.make({ name: "db", members: two, pick: "in-order" })
      yield* paced(80, 250, replicas.run(call))
      assert.strictEqual((yield* paced(240, 250, replicas.run(call))).filter(Exit.isFailure).length, 6)
    })))

  it.effect("a member that hangs is left, although only the deadline ends its calls", () =>
    seeded(Effect.gen(function*() {
      const { call } = upstreams({ a: Effect.never })
      const replicas = yield* Balancer.make({ name: "db", members: two, pick: "in-order", deadline: "1 second" })
      const hung = yield* startMany(5, resultOf(replicas.run(call)))
      yield* TestClock.adjust("1 second")
      assert.deepStrictEqual(new Set(yield* Fiber.joinAll(hung)), new Set(["TimeoutError"]))
      assert.strictEqual(yield* replicas.run(call), "b")
    })))

  it.effect("a member that asks for a pause is left alone for just that long", () =>
    seeded(Effect.gen(function*() {
      const { call, does } = upstreams({ a: Effect.fail(new Busy({ retryAfter: 30_000 })) })
      const replicas = yield* Balancer.make({ name: "llm", members: two, pick: "in-order", classify })
      assert.strictEqual(yield* resultOf(replicas.run(call)), "Busy")
      delete does.a
      yield* TestClock.adjust(29_999)
      assert.strictEqual(yield* replicas.run(call), "b")
      assert.strictEqual(yield* stateOfMember("llm/a"), "paused")
      yield* TestClock.adjust(1)
      assert.strictEqual(yield* replicas.run(call), "a")
    })))
})

it.effect("a member that answers every call at once with an error gets no more than its share", () =>
  seeded(Effect.gen(function*() {
    const slow = Effect.as(Effect.sleep(20), "")
    const { call, count } = upstreams({ a: Effect.fail(new Down()), b: slow, c: slow })
    const replicas = yield* Balancer.make({ name: "search", members: three, classify: () => "answer" })
    for (let i = 0; i < 600; i++) {
      yield* Effect.forkChild(Effect.exit(replicas.run(call)), { startImmediately: true })
      yield* TestClock.adjust(5)
    }
    assert.isBelow(count("a"), 230)
  })))
