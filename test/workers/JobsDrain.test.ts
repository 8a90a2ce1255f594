import { assert, describe, it } from "@effect/vitest"
import { Effect, type Scope, Stream } from "effect"
import { Bulkhead, CircuitBreaker, type Dependency, Guard, type Policy, Timeout, Work } from "effect-bulkhead"
import { Jobs } from "effect-bulkhead/workers"
import { dependency } from "../errors/support.ts"
import { describeWithRedis, redisServer } from "../redis.ts"
import { start } from "../support.ts"
import { stores } from "./fixtures/store.ts"
import { limitOf, make, pass, testIn } from "./jobsSupport.ts"
import { eventually } from "./support.ts"

const HOUR = 3_600_000
const queue = { size: 10, maxWait: 10 * HOUR }
const rateLimit = { limit: 1, window: HOUR, queue }
const once = { idempotent: false, maxAttempts: 1 }
const send = Work.promise(() => Promise.resolve())

type Options = Omit<Dependency.Options, "fleet" | "guards">
type Job = Effect.Effect<unknown, unknown>
type Stack = Effect.Effect<(work: Job) => Job, unknown, Scope.Scope>

/** A dependency whose rate limit has nothing left for an hour. */
const spent = Effect.fnUntraced(function*(options: Options = {}) {
  const mail = yield* dependency({ ...options, rateLimit })
  yield* mail.protect(Effect.void)
  return mail
})

const protectOf = (options?: Options): Stack => Effect.map(spent(options), (mail) => mail.protect)

const full = Effect.tap(Bulkhead.make({ name: "full", limit: 1, queue }), (full) => start(full(Effect.never)))

const everything = { breaker: {}, bulkhead: { limit: 5 }, retry: {}, timeout: HOUR, deadline: 5 * HOUR }

describe("a job that is not idempotent, at a drain,", () => {
  const test = testIn(Jobs.layerMemory)

  /** The states of a job that is drained, and then those that it has in the next process. */
  const drained = Effect.fnUntraced(
    function*(job: Job, first: Effect.Effect<unknown> = Effect.void, own?: Policy.Policy<unknown>) {
      const jobs = yield* make(own ?? (yield* limitOf(1)), () => job, once)
      yield* jobs.offer(1)
      yield* pass(5000)
      yield* first
      yield* pass(0)
      yield* start(jobs.drain)
      yield* pass(1000)
      const next = yield* make(yield* limitOf(1, "next"), () => Effect.void, once)
      yield* pass(60_000)
      return [...jobs.log, ...next.log]
    }
  )
  const PUT_BACK = ["1 Running #1", "1 Waiting #1", "1 Running #1", "1 Succeeded #1"]
  const FAILED = ["1 Running #1", "1 Failed #1"]

  const stacks: Record<string, Stack> = {
    "a rate limit": protectOf(),
    "a rate limit inside every other policy": protectOf(everything),
    "a hedged call": protectOf({ ...everything, hedge: { delay: 100 }, idempotent: true }),
    "a guard": Effect.map(
      Guard.define("hours", { reasons: {}, make: () => ({ decide: () => Guard.wait(HOUR) }) }).make({ name: "api" }),
      (guard) => (work) => guard(work)
    ),
    "policies piped by hand": Effect.gen(function*() {
      const [breaker, outer, inner] = [
        yield* CircuitBreaker.make({ name: "api" }),
        yield* limitOf(5, "api"),
        yield* full
      ]
      const timeout = yield* Timeout.make(HOUR)
      return (work) => work.pipe(inner, breaker, timeout, outer, breaker)
    })
  }
  for (const [name, stack] of Object.entries(stacks)) {
    test(`is put back if it only waited at ${name}`, function*() {
      assert.deepStrictEqual(yield* drained((yield* stack)(send)), PUT_BACK)
    })

    test(`fails if a step is running beside its wait at ${name}`, function*() {
      const both = Effect.all([(yield* stack)(send), (yield* limitOf(1, "db"))(Effect.never)], { concurrency: 2 })
      assert.deepStrictEqual(yield* drained(both), FAILED)
    })
  }

  test("is put back if all its branches only waited", function*() {
    const call = (yield* protectOf(everything))(send)
    const all = Effect.all([call, Effect.timeout(call, HOUR)], { concurrency: 2 })
    assert.deepStrictEqual(yield* drained(all), PUT_BACK)
  })

  test("is put back if its Stream only waited", function*() {
    const mail = yield* spent(everything)
    assert.deepStrictEqual(yield* drained(Stream.runDrain(mail.protect.stream(Stream.make(1)))), PUT_BACK)
  })

  test("is put back if its own bulkhead drains first", function*() {
    const own = yield* limitOf(1)
    assert.deepStrictEqual(yield* drained((yield* protectOf(everything))(send), own.drain, own), PUT_BACK)
  })

  test("is put back if the dependency drains first", function*() {
    const mail = yield* spent(everything)
    assert.deepStrictEqual(yield* drained(mail.protect(send), mail.drain), PUT_BACK)
  })

  test("is put back if a bulkhead around its wait drains first", function*() {
    const outer = yield* limitOf(1, "api")
    assert.deepStrictEqual(yield* drained(outer((yield* full)(send)), outer.drain), PUT_BACK)
  })

  test("fails if a bulkhead drains its running step", function*() {
    const db = yield* limitOf(1, "db")
    assert.deepStrictEqual(yield* drained(db(Effect.never), db.drain), FAILED)
  })

  const doubtful: Record<string, (wait: Job, breaker: (work: Job) => Job) => Job> = {
    "a step succeeded before its wait": (wait) => Effect.andThen(send, wait),
    "a step failed before its wait": (wait, breaker) => Effect.andThen(Effect.exit(breaker(Effect.fail("lost"))), wait),
    "a step succeeds in a finalizer": (wait) => Effect.ensuring(wait, send),
    "a promise is pending beside its wait": (wait) => Effect.race(wait, Work.promise(() => new Promise(() => {}))),
    "a breaker's call is running beside its wait": (wait, breaker) => Effect.race(wait, breaker(Effect.never)),
    "a running step has forked the wait": (wait, breaker) => breaker(Effect.race(wait, Effect.never)),
    "only its finalizer waited": (wait) => Effect.ensuring(Effect.never, Effect.exit(Effect.timeout(wait, 100))),
    "it gave up its wait and went on": (wait) => Effect.andThen(Effect.timeoutOption(wait, 1000), Effect.never)
  }
  for (const [name, job] of Object.entries(doubtful)) {
    test(`fails if ${name}`, function*() {
      const wait = (yield* protectOf(everything))(send)
      assert.deepStrictEqual(yield* drained(job(wait, yield* CircuitBreaker.make({ name: "db" }))), FAILED)
    })
  }
})

describeWithRedis("jobs in Redis that are not idempotent", () => {
  it.live("outlast a drain in the queue of a rate limit, and each runs once", () =>
    Effect.flatMap(redisServer, ({ url }) =>
      Effect.gen(function*() {
        const sent: Array<number> = []
        const record = (job: number) => Work.promise(async () => sent.push(job))
        const mail = yield* dependency({ ...everything, rateLimit })
        const jobs = yield* make(yield* limitOf(3), (job) => mail.protect(record(job)), { ...once, drain: 0 })
        yield* Effect.forEach([1, 2, 3], (job) => jobs.offer(job))
        yield* eventually(() => jobs.log.length === 4)
        yield* jobs.drain
        const next = yield* make(yield* limitOf(3, "next"), record, once)
        yield* eventually(() => next.log.length === 4)
        assert.sameMembers(sent, [1, 2, 3])
        assert.lengthOf(next.log.filter((line) => line.endsWith("Succeeded #1")), 2)
      }).pipe(Effect.scoped, Effect.provide(stores["our store"](url, 60_000)))))
})
