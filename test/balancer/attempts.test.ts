import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber, Schedule, Stream } from "effect"
import { Balancer, Bulkhead, Execution, RateLimit, Work } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { defectOf, resultOf, start, startMany, stateOf } from "../support.ts"
import { Busy, classify, Down, seeded, statusOf, three, two, upstreams } from "./support.ts"

const down = Effect.fail(new Down())
const atOnce = { schedule: Schedule.recurs(2) }
const inOrder = { name: "db", members: two, pick: "in-order" } as const
const queue = { size: 4, maxWait: "1 second" } as const

describe("retries and hedges", () => {
  it.effect("each retry goes to a member that the call has not used, and knows its number", () =>
    seeded(Effect.gen(function*() {
      const replicas = yield* Balancer.make({ name: "db", members: three, retry: atOnce, idempotent: true })
      for (let round = 0; round < 20; round++) {
        const seen = new Map<string, number>()
        const note = (name: string) => Effect.map(Execution.attempt, (attempt) => seen.set(name, attempt))
        assert.strictEqual(yield* resultOf(replicas.run((name) => Effect.andThen(note(name), down))), "Down")
        assert.deepStrictEqual([...seen.values()], [0, 1, 2])
      }
    })))

  it.effect("a retry goes back to a member only when there is no other", () =>
    seeded(Effect.gen(function*() {
      const { call, calls } = upstreams({ a: down, b: down })
      const replicas = yield* Balancer.make({ ...inOrder, retry: atOnce, idempotent: true })
      yield* Effect.exit(replicas.run(call))
      yield* replicas.setMembers({ b: "b" })
      yield* Effect.exit(replicas.run(call))
      assert.strictEqual(calls.join(""), "ababbb")
    })))

  it.effect("work that is not idempotent is repeated only if it did nothing", () =>
    seeded(Effect.gen(function*() {
      const { call, calls, does } = upstreams({ a: down })
      const replicas = yield* Balancer.make({ ...inOrder, retry: atOnce, hedge: { delay: 1 }, classify })
      assert.strictEqual(yield* resultOf(replicas.run(call)), "Down")
      does.a = Effect.fail(new Busy({}))
      assert.strictEqual(yield* replicas.run(call), "b")
      const afterWrite = (name: string) => Effect.andThen(Work.promise(async () => {}), call(name))
      assert.strictEqual(yield* resultOf(replicas.run(afterWrite)), "Busy")
      assert.strictEqual(calls.join(""), "aaba")
      does.a = down
      assert.strictEqual(yield* replicas.with({ idempotent: true }).run(call), "b")
    })))

  it.effect("one member's Retry-After does not delay the retry at another, and holds for itself", () =>
    seeded(Effect.gen(function*() {
      const busyFor = (retryAfter: number) => Effect.fail(new Busy({ retryAfter }))
      const { call, calls, does } = upstreams({ a: busyFor(60_000), b: busyFor(2000) })
      const replicas = yield* Balancer.make({ ...inOrder, retry: atOnce, classify })
      const caller = yield* start(replicas.run(call))
      delete does.b
      yield* TestClock.adjust(1999)
      assert.deepStrictEqual(calls, ["a", "b"])
      yield* TestClock.adjust(1001)
      assert.strictEqual(yield* Fiber.join(caller), "b")
    })))

  it.effect("a hedge goes to another member, and is not sent if that one is full", () =>
    seeded(Effect.gen(function*() {
      const { call, calls, does } = upstreams({ a: Effect.never })
      const replicas = yield* Balancer.make({
        ...inOrder,
        each: (name) => ({ bulkhead: { limit: name === "a" ? 9 : 1, queue } }),
        hedge: { delay: 100 },
        idempotent: true
      })
      const first = yield* start(replicas.run(call))
      yield* TestClock.adjust(100)
      assert.strictEqual(yield* Fiber.join(first), "b")
      does.b = Effect.never
      yield* startMany(2, replicas.run(call))
      yield* TestClock.adjust(100)
      assert.strictEqual(calls.join(""), "abaab")
      assert.include((yield* statusOf("db/b"))!.bulkhead, { queued: 0, active: 1 })
    })))

  it.effect("a Stream fails over before its first element, and never after", () =>
    seeded(Effect.gen(function*() {
      const replicas = yield* Balancer.make({ ...inOrder, members: three, retry: atOnce, idempotent: true })
      const words: Array<string> = []
      const tokens = replicas.stream((name) =>
        name === "a" ? Stream.fail(new Down()) : Stream.concat(Stream.make(name), Stream.fail(new Down()))
      )
      assert.strictEqual(yield* resultOf(Stream.runForEach(tokens, (word) => Effect.succeed(words.push(word)))), "Down")
      assert.deepStrictEqual(words, ["b"])
    })))

  it.effect("a hedged Stream is read from the member that speaks first, which holds its permit to the end", () =>
    seeded(Effect.gen(function*() {
      const each = { bulkhead: { limit: 1 } }
      const replicas = yield* Balancer.make({ ...inOrder, each, hedge: { delay: 100 }, idempotent: true })
      const tokens = replicas.stream((name) =>
        Stream.mapEffect(Stream.make(1, 2), (n) => Effect.as(Effect.sleep(name === "a" ? 500 : 10), name + n))
      )
      const reader = yield* start(Stream.runCollect(tokens))
      yield* TestClock.adjust(115)
      assert.strictEqual((yield* statusOf("db/a"))!.bulkhead!.active, 0)
      assert.include((yield* statusOf("db/b"))!.member, { active: 1, latencyMillis: 10 })
      yield* TestClock.adjust(5)
      assert.deepStrictEqual(yield* Fiber.join(reader), ["b1", "b2"])
    })))
})

describe("a member's rejection", () => {
  it.effect("moves on at once, with no retry and for work that is not idempotent", () =>
    seeded(Effect.gen(function*() {
      const { call, calls } = upstreams({ a: Effect.never, b: Effect.never, c: Effect.never })
      const replicas = yield* Balancer.make({ ...inOrder, members: three, each: { bulkhead: { limit: 1 } } })
      yield* startMany(3, replicas.run(call))
      assert.strictEqual(calls.join(""), "abc")
      assert.strictEqual(yield* resultOf(replicas.run(call)), "Full")
      assert.lengthOf(calls, 3)
    })))

  it.effect("among many members that are full, the one with room is found as soon as it has any", () =>
    seeded(Effect.gen(function*() {
      const members = Object.fromEntries(Array.from({ length: 40 }, (_, index) => [index, index]))
      const replicas = yield* Balancer.make({ name: "db", members, each: { bulkhead: { limit: 1 } } })
      const hang = replicas.run(() => Effect.never)
      for (const caller of yield* startMany(40, hang)) {
        assert.strictEqual(yield* resultOf(hang), "Full")
        yield* Fiber.interrupt(caller)
        assert.strictEqual(stateOf(yield* start(hang)), "pending")
      }
    })))

  it.effect("moves on from an open breaker and from a spent quota", () =>
    seeded(Effect.gen(function*() {
      const { call, calls } = upstreams({ a: down })
      const replicas = yield* Balancer.make({
        ...inOrder,
        members: three,
        each: { breaker: { minimumCalls: 1 }, rateLimit: { limit: 2, window: "1 second", queue } }
      })
      yield* Effect.replicateEffect(Effect.exit(replicas.run(call)), 5)
      assert.strictEqual(calls.join(""), "abbcc")
      const waiter = yield* start(replicas.run(call))
      assert.strictEqual(stateOf(waiter), "pending")
      yield* TestClock.adjust("1 second")
      assert.strictEqual(stateOf(waiter), "ok")
    })).pipe(Effect.provide(RateLimit.layerMemory)))

  it.effect("no call queues while a member has room, and none waits in more than one queue", () =>
    seeded(Effect.gen(function*() {
      const { call, calls } = upstreams({ a: Effect.never, b: Effect.never })
      const replicas = yield* Balancer.make({ ...inOrder, each: { bulkhead: { limit: 1, queue } } })
      yield* startMany(2, replicas.run(call))
      assert.deepStrictEqual(calls, ["a", "b"])
      const waiters = yield* startMany(8, replicas.run(call))
      assert.strictEqual(yield* resultOf(replicas.run(call)), "Full")
      yield* TestClock.adjust("1 second")
      assert.deepStrictEqual(new Set(waiters.map(stateOf)), new Set(["WaitTimeout"]))
    })))

  it.effect("a call waits for a member that is well, and does not run at one that is sick", () =>
    seeded(Effect.gen(function*() {
      const { call, count } = upstreams({ a: down, b: Effect.as(Effect.sleep(100), "b") })
      const replicas = yield* Balancer.make({ ...inOrder, each: { bulkhead: { limit: 1, queue } } })
      yield* Effect.replicateEffect(Effect.exit(replicas.run(call)), 5)
      const callers = yield* startMany(3, replicas.run(call))
      yield* TestClock.adjust(300)
      assert.deepStrictEqual(yield* Fiber.joinAll(callers), ["b", "b", "b"])
      assert.strictEqual(count("a"), 5)
    })))

  it.effect("a bulkhead inside the work may queue, and its refusal does not run the work again", () =>
    seeded(Effect.gen(function*() {
      const inner = yield* Bulkhead.make({ name: "inner", limit: 1, queue: { ...queue, size: 1 } })
      const { call, calls } = upstreams()
      const replicas = yield* Balancer.make({ ...inOrder, each: { bulkhead: { limit: 9 } }, retry: atOnce })
      const callers = yield* startMany(3, replicas.run((name) => Effect.andThen(call(name), inner(Effect.never))))
      assert.deepStrictEqual(callers.map(stateOf), ["pending", "pending", "Full"])
      assert.strictEqual(calls.join(""), "aaa")
    })))
})

it.effect("a call's key, priority and timeout reach the member's policies", () =>
  seeded(Effect.gen(function*() {
    const { call, calls } = upstreams({ a: Effect.never, b: Effect.never })
    const replicas = yield* Balancer.make({ ...inOrder, each: { bulkhead: { limit: 9, perKey: { limit: 1 } } } })
    yield* startMany(2, replicas.with({ key: "noisy" }).run(call))
    assert.strictEqual(yield* resultOf(Execution.with({ key: "noisy" })(replicas.run(call))), "KeyFull")
    const quiet = yield* start(replicas.with({ key: "quiet", timeout: 50 }).run(call))
    yield* TestClock.adjust(50)
    assert.strictEqual(stateOf(quiet), "TimeoutError")
    assert.strictEqual(calls.join(""), "aba")
    assert.include(yield* defectOf(replicas.with({ priority: "top" as never }).run(call)), "priority: expected")
  })))

it.effect("a call's cost is taken from the members that have that quota, and a misspelt one is named", () =>
  seeded(Effect.gen(function*() {
    const rateLimit = { limit: 9, window: "1 minute" } as const
    const quotas = { tokens: { limit: 100, window: "1 minute" } } as const
    const replicas = yield* Balancer.make({
      ...inOrder,
      each: (name) => name === "a" ? { rateLimit: { ...rateLimit, quotas } } : { rateLimit }
    })
    const costing = (tokens: number, used = tokens) =>
      replicas.with({ cost: { tokens } }).run((name) => Effect.as(RateLimit.report({ tokens: used }), name))
    const members = yield* Effect.all([costing(500), costing(80, 20), costing(80), costing(1)])
    assert.deepStrictEqual(members, ["b", "a", "a", "b"])
    assert.include(yield* defectOf(replicas.with({ cost: { tokns: 1 } as never }).run(Effect.succeed)), "tokns")
  })))

it.effect.each(["observe", "off"] as const)(
  "members in mode %s refuse nothing, and are still balanced",
  (mode) =>
    seeded(Effect.gen(function*() {
      const { call, count } = upstreams({ a: Effect.never, b: Effect.never })
      const replicas = yield* Balancer.make({ name: "db", members: two, each: { mode, bulkhead: { limit: 1 } } })
      yield* startMany(10, replicas.run(call))
      assert.deepStrictEqual([count("a"), count("b")], [5, 5])
    }))
)

it.effect("a refusal inside the work, at any member, never says that a call which had an effect did not start", () =>
  seeded(Effect.gen(function*() {
    for (const busy of ["a", "b"]) {
      const db = yield* Balancer.make({ ...inOrder, name: `db-${busy}`, each: { bulkhead: { limit: 1 } } })
      const first = yield* start(db.run(() => Effect.never))
      if (busy === "b") {
        yield* start(db.run(() => Effect.never))
        yield* Fiber.interrupt(first)
      }
      const inner = db.run(Effect.succeed)
      assert.strictEqual(yield* resultOf(db.run(() => inner)), "Full")
      const written = db.run(() => Effect.andThen(Work.promise(async () => "written"), inner))
      assert.include(String(yield* defectOf(written)), "had an effect")
    }
  })))

it.effect("a member that says not to retry is passed over for a standby, but not for a replica", () =>
  seeded(Effect.gen(function*() {
    const final = Effect.fail({ response: { status: 503, headers: { "x-should-retry": "false" } } })
    for (const [pick, expected] of [["in-order", 2], ["least-loaded", 1]] as const) {
      const calls: Array<string> = []
      const db = yield* Balancer.make({ name: pick, members: two, pick, retry: atOnce, idempotent: true })
      yield* Effect.flip(db.run((name) => (calls.push(name), final)))
      assert.strictEqual(calls.length, expected)
      assert.strictEqual(new Set(calls).size, expected)
    }
  })))
