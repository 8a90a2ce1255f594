import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { Balancer } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { resultOf, start, startMany } from "../support.ts"
import { Busy, classify, Down, seeded, stateOfMember, statusOf, upstreams } from "./support.ts"

const queue = { size: 5, maxWait: "1 minute" } as const
const bulkhead = { limit: 1, queue }
const rateLimit = { limit: 1, window: "1 second", queue } as const
const old: Record<string, string> = { a: "old" }
const slowly = (target: string) => Effect.as(Effect.sleep(1000), target)

const policies: Array<Pick<Balancer.MemberOptions, "bulkhead" | "rateLimit" | "breaker" | "timeout">> = [
  { bulkhead },
  { rateLimit },
  { bulkhead, rateLimit, breaker: { minimumCalls: 2 }, timeout: 2000 }
]
const cases = policies
  .flatMap((each) => ["a", "b"].flatMap((name) => ["run", "stream"].map((form) => [name, form, each] as const)))

it.effect.each(cases)(
  "calls that are queued at a go to the new value of %s, with no retry (%s, %j)",
  ([name, form, each]) =>
    seeded(Effect.gen(function*() {
      const { run, setMembers, stream } = yield* Balancer.make({ name: "db", members: old, each })
      const call = form === "run" ? run(slowly) : Stream.mkString(stream((to) => Stream.fromEffect(slowly(to))))
      const callers = yield* startMany(4, call)
      yield* TestClock.adjust(100)
      yield* setMembers({ [name]: "new" })
      yield* TestClock.adjust("10 seconds")
      assert.deepStrictEqual(yield* Fiber.joinAll(callers), ["old", "new", "new", "new"])
      if (name === "b") assert.isUndefined(yield* statusOf("db/a"))
    }))
)

it.effect("a queued call fails with NoMembers if none is left", () =>
  seeded(Effect.gen(function*() {
    const { run, setMembers } = yield* Balancer.make({ name: "db", members: old, each: { bulkhead } })
    const callers = yield* startMany(3, resultOf(run(slowly)))
    yield* setMembers({})
    yield* TestClock.adjust(1000)
    assert.deepStrictEqual(yield* Fiber.joinAll(callers), ["ok", "NoMembers", "NoMembers"])
    assert.isUndefined(yield* statusOf("db/a"))
  })))

it.effect("a call whose wait runs out at a removed member goes to one that was added meanwhile", () =>
  seeded(Effect.gen(function*() {
    const { run, setMembers } = yield* Balancer.make({ name: "db", members: old, each: { bulkhead } })
    yield* start(run(() => Effect.never))
    const queued = yield* start(run(Effect.succeed))
    yield* setMembers({ b: "new" })
    yield* TestClock.adjust("1 minute")
    assert.strictEqual(yield* Fiber.join(queued), "new")
  })))

it.effect("a queued call keeps its retries when it moves, and no retry or hedge goes to the old target", () =>
  seeded(Effect.gen(function*() {
    const { call, calls } = upstreams({ old: slowly("old"), new: Effect.fail(new Down()) })
    const options = { each: { bulkhead }, retry: { times: 1, baseDelay: 1 }, hedge: { delay: 5000 }, idempotent: true }
    const { run, setMembers } = yield* Balancer.make({ name: "db", members: old, ...options })
    yield* startMany(2, Effect.exit(run(call)))
    yield* setMembers({ b: "new" })
    yield* TestClock.adjust("10 seconds")
    assert.deepStrictEqual(calls, ["old", "new", "new"])
  })))

it.effect("the failures of queued calls count against the new value that they went to", () =>
  seeded(Effect.gen(function*() {
    const { call } = upstreams({ old: slowly("old"), new: Effect.fail(new Down()) })
    const { run, setMembers } = yield* Balancer.make({ name: "db", members: old, each: { bulkhead } })
    yield* startMany(6, Effect.exit(run(call)))
    yield* setMembers({ a: "new" })
    yield* TestClock.adjust(1000)
    assert.strictEqual(yield* stateOfMember("db/a"), "sick")
  })))

it.effect("a retry that is queued at a removed member goes back to one that throttled it, if no other is left", () =>
  seeded(Effect.gen(function*() {
    const { call, calls, does } = upstreams({ a: slowly("a"), b: Effect.fail(new Busy({ retryAfter: 5000 })) })
    const options = { each: { bulkhead }, retry: { times: 1, baseDelay: 1 }, pick: "in-order", classify } as const
    const { run, setMembers } = yield* Balancer.make({ name: "db", members: { a: "a", b: "b" }, ...options })
    const callers = yield* startMany(2, run(call))
    yield* TestClock.adjust(100)
    yield* setMembers({ b: "b" })
    delete does.b
    yield* TestClock.adjust(900)
    assert.deepStrictEqual([yield* Fiber.joinAll(callers), calls], [["a", "b"], ["a", "b", "b"]])
  })))
