import { assert, describe } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Schedule, Schema, type Scope } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Guard, type Policy, RateLimit, Work } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { Jobs } from "effect-bulkhead/workers"
import { PersistedQueue } from "effect/persistence"
import { defectOf, observed, resultOf, start } from "../support.ts"
import { limitOf, make, pass, problems, testIn } from "./jobsSupport.ts"
import { until } from "./support.ts"

describe("jobs", () => {
  const test = testIn(Jobs.layerMemory)

  test("run in order up to the limit, and the rest stay unclaimed", function*() {
    const go = yield* Deferred.make<void>()
    const bulkhead = yield* limitOf(2)
    const jobs = yield* make(bulkhead, () => Deferred.await(go))
    yield* pass(1000)
    yield* Effect.forEach([1, 2, 3, 4, 5], (job) => jobs.offer(job))
    yield* pass(10_000)
    assert.deepStrictEqual(jobs.log, ["1 Running #1", "2 Running #1"])
    const queue = yield* PersistedQueue.make({ name: "reports", schema: Schema.Int })
    assert.deepStrictEqual(yield* queue.take((job, { attempts }) => Effect.succeed([job, attempts])), [3, 1])
    yield* Deferred.succeed(go, undefined)
    yield* until(jobs.stats, ({ succeeded }) => succeeded === 4)
    assert.include(yield* bulkhead.stats, { succeeded: 4, rejected: 0 })
  })

  test("hold no permit while idle, so a bulkhead of 1 serves its other users and drains at once", function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, drain: "1 hour" })
    yield* make(bulkhead, () => Effect.void)
    yield* pass(60_000)
    assert.include(yield* bulkhead.stats, { active: 0, queued: 0, admitted: 1 })
    assert.strictEqual(yield* resultOf(bulkhead(Effect.void)), "ok")
    yield* bulkhead.drain
  })

  for (const state of ["full", "paused", "closed"] as const) {
    test(`spend no attempt on a ${state} bulkhead, and do not spin`, function*() {
      const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: "1 second" } })
      let tries = 0
      const counted = Object.assign((work: Effect.Effect<unknown>) => (tries++, bulkhead(work)), bulkhead)
      const jobs = yield* make(counted as never, () => Effect.void, { maxAttempts: 1 })
      yield* pass(1000)
      yield* { full: start(bulkhead(Effect.never)), paused: bulkhead.resize(0), closed: bulkhead.drain }[state]
      yield* jobs.offer(1)
      yield* pass(5000)
      assert.deepStrictEqual(jobs.log, [])
      assert.isAtMost(tries, state === "closed" ? 3 : 22)
      assert.include(yield* bulkhead.stats, { queued: 0, rejected: 0 })
      const next = state === "closed" ? yield* make(yield* limitOf(1), () => Effect.void) : jobs
      yield* bulkhead.resize(2)
      yield* pass(1000)
      assert.deepStrictEqual(next.log, ["1 Running #1", "1 Succeeded #1"])
    })
  }

  test("spend no attempt when a bulkhead inside refuses them, and run again when it has room", function*() {
    const inner = yield* limitOf(0, "inner")
    const jobs = yield* make(yield* limitOf(4), () => inner(Effect.void), { maxAttempts: 1 })
    yield* Effect.forEach([1, 2, 3], (job) => jobs.offer(job))
    yield* pass(5000)
    assert.include(yield* jobs.stats, { putBack: 3 })
    yield* inner.resize(1)
    yield* pass(30_000)
    assert.include(yield* jobs.stats, { succeeded: 3, failed: 0 })
  })

  test("that keep being refused back off, are logged, and hold up neither other jobs nor a drain", function*() {
    yield* observed(({ logs }) =>
      Effect.gen(function*() {
        // The status does not show that a guard refuses, so only running the job can tell.
        const Shut = Guard.define("shut", {
          reasons: { Shut: "is shut" },
          make: () => ({ decide: () => Guard.refuse("Shut") })
        })
        const [outer, full] = [yield* limitOf(1, "outer"), yield* Shut.make({ name: "db" })]
        const run = (job: number) => job === 1 ? outer(full(Effect.void)) : Effect.void
        const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 1, drain: "1 hour" })
        yield* jobs.offer(1, { id: "a" })
        yield* pass(30_000)
        assert.include(yield* jobs.stats, { putBack: 7, failed: 0 })
        assert.deepStrictEqual(
          logs,
          [2, 4].map((n) => `Warn Job "a" of "reports" was put back ${n} times, with no attempt spent`)
        )
        yield* jobs.offer(2)
        yield* pass(20)
        assert.include(jobs.log, "2 Succeeded #1")
        yield* jobs.drain
        const queue = yield* PersistedQueue.make({ name: "reports", schema: Schema.Int })
        assert.deepStrictEqual(yield* queue.take((_, info) => Effect.succeed(info)), { id: "a", attempts: 1 })
      })
    )
  })

  class Mail extends Dependency.Service<Mail>()("mail", { timeout: "1 second" }) {}
  const policies: Record<string, Effect.Effect<Policy.Policy<unknown>, unknown, Scope.Scope>> = {
    "bulkhead": limitOf(1, "first"),
    "breaker": CircuitBreaker.make({ name: "first" }),
    "rate limit": Effect.provide(RateLimit.make({ name: "first", limit: 9, window: 1000 }), RateLimit.layerMemory),
    "dependency": Effect.map(Layer.build(Mail.layer), (context) => Context.get(context, Mail).protect)
  }
  for (const [kind, policy] of Object.entries(policies)) {
    test(`spend an attempt when refused after a call through a ${kind} has run`, function*() {
      const [first, full] = [yield* policy, yield* limitOf(0, "full")]
      let effects = 0
      const run = () => Effect.andThen(first(Effect.sync(() => effects++)), full(Effect.void))
      const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 2 })
      yield* jobs.offer(1)
      yield* pass(60_000)
      assert.strictEqual(effects, 2)
      assert.strictEqual(jobs.log.at(-1), "1 Failed #2")
    })
  }

  test("spend an attempt when they interrupt themselves", function*() {
    const run = () => Effect.flatMap(Effect.tap(Effect.forkChild(Effect.never), Fiber.interrupt), Fiber.join)
    const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 2 })
    yield* jobs.offer(1)
    yield* pass(600_000)
    assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Waiting #1", "1 Running #2", "1 Failed #2"])
  })

  for (const which of ["own", "inner"] as const) {
    test(`spend no attempt when their ${which} bulkhead drains under them`, function*() {
      const bulkheads = { own: yield* limitOf(1), inner: yield* limitOf(1, "inner") }
      const jobs = yield* make(bulkheads.own, () => bulkheads.inner(Effect.never), { maxAttempts: 1 })
      yield* jobs.offer(1)
      yield* pass(1000)
      yield* bulkheads[which].drain
      yield* pass(1000)
      assert.deepStrictEqual(jobs.log.slice(0, 2), ["1 Running #1", "1 Waiting #1"])
      assert.include(yield* jobs.stats, { failed: 0 })
    })
  }

  test("ignore an id that has finished, unless it is offered until executed", function*() {
    const jobs = yield* make(yield* limitOf(1), () => Effect.void)
    for (const [job, deduplicate] of [[1], [2], [3, "untilExecuted"]] as const) {
      yield* jobs.offer(job, { id: "a", deduplicate })
      yield* pass(1000)
    }
    assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Succeeded #1", "3 Running #1", "3 Succeeded #1"])
  })

  test("wait in the queue of a bulkhead inside", function*() {
    const inner = yield* Bulkhead.make({ name: "inner", limit: 0, queue: { size: 1, maxWait: "Infinity" } })
    const jobs = yield* make(yield* limitOf(1), () => inner(Effect.void))
    yield* jobs.offer(1)
    yield* pass(1000)
    assert.include(yield* inner.stats, { queued: 1 })
  })

  test("fail for good when they would deadlock every time", function*() {
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1, queue: { size: 1, maxWait: "Infinity" } })
    const jobs = yield* make(bulkhead, () => bulkhead(Effect.void), { maxAttempts: 1 })
    yield* jobs.offer(1)
    yield* pass(1000)
    assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Failed #1"])
  })

  test("are retried on their schedule until their attempts are spent, and hold up no other", function*() {
    yield* observed(({ logs }) =>
      Effect.gen(function*() {
        const run = (job: number) => job === 1 ? Effect.die("a bug") : Effect.void
        const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 2, retrySchedule: Schedule.spaced("1 minute") })
        yield* Effect.forEach([1, 2], (job) => jobs.offer(job, { id: `job ${job}` }))
        yield* pass(59_000)
        assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Waiting #1", "2 Running #1", "2 Succeeded #1"])
        yield* pass(600_000)
        assert.deepStrictEqual(jobs.log.slice(4), ["1 Running #2", "1 Failed #2"])
        assert.deepStrictEqual(logs, [
          `Warn Job "job 1" of "reports" failed on attempt 1 of 2`,
          `Error Job "job 1" of "reports" failed on attempt 2 of 2`
        ])
      })
    )
  })

  test("keep their permit until their work really ends", function*() {
    let resolve!: () => void
    const promise = new Promise<void>((settle) => resolve = settle)
    const run = () => Effect.timeoutOption(Work.promise(() => promise), "1 second")
    const jobs = yield* make(yield* limitOf(1), run)
    yield* Effect.forEach([1, 2], (job) => jobs.offer(job))
    yield* pass(10_000)
    assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Succeeded #1"])
    resolve()
    yield* pass(1000)
    assert.include(yield* jobs.stats, { succeeded: 2 })
  })

  test("get the drain time at shutdown, and are then left for others with no attempt spent", function*() {
    const bulkhead = yield* limitOf(2)
    const first = yield* make(bulkhead, (seconds) => Effect.sleep(seconds * 1000), { drain: "10 seconds" })
    yield* Effect.forEach([5, 60, 1], (job) => first.offer(job))
    yield* pass(1000)
    const drain = yield* start(first.drain)
    yield* pass(20_000)
    yield* Fiber.join(drain)
    assert.deepStrictEqual(first.log.slice(2), ["5 Succeeded #1", "60 Waiting #1"])
    const second = yield* make(bulkhead, () => Effect.void)
    yield* pass(1000)
    assert.includeMembers(second.log, ["1 Succeeded #1", "60 Succeeded #1"])
  })

  test("stay within their partition", function*() {
    const db = yield* Bulkhead.make({ name: "db", limit: 4, partitions: { reports: { max: 1 } } })
    const jobs = yield* make(db.with({ partition: "reports" }), () => Effect.never)
    yield* Effect.forEach([1, 2], (job) => jobs.offer(job))
    yield* pass(1000)
    assert.include(yield* db.stats, { active: 1, rejected: 0 })
  })

  test("share a fleet-wide limit between replicas", function*() {
    yield* Effect.gen(function*() {
      const replica = Effect.flatMap(
        FleetBulkhead.make({ name: "reports", limit: 3 }),
        (fleet) => make(fleet, () => Effect.sleep("10 seconds"), { maxAttempts: 1 })
      )
      const replicas = yield* Effect.all([replica, replica])
      const count = (state: string) => replicas.flatMap(({ log }) => log).filter((line) => line.includes(state)).length
      yield* Effect.forEach([1, 2, 3, 4, 5], (job) => replicas[0].offer(job))
      yield* pass(5000)
      assert.strictEqual(count("Running"), 3)
      yield* pass(30_000)
      assert.strictEqual(count("Succeeded #1"), 5)
    }).pipe(Effect.scoped, Effect.provide(FleetStore.layerMemory))
  })

  test("succeed even if onState dies", function*() {
    const bulkhead = yield* limitOf(1)
    const onState = () => Effect.die("a bug")
    const jobs = yield* Jobs.make({ name: "reports", schema: Schema.Int, bulkhead, run: Effect.succeed, onState })
    yield* jobs.offer(1)
    yield* pass(1000)
    assert.include(yield* jobs.stats, { succeeded: 1, retried: 0 })
  })

  test("in memory, refuse an offer past 100,000 unfinished, and take one again when there is room", function*() {
    const queue = yield* PersistedQueue.make({ name: "reports", schema: Schema.Int })
    for (let job = 0; job < 100_000; job++) yield* queue.offer(job, { id: `${job}` })
    assert.include((yield* Effect.flip(queue.offer(-1))).message, "its limit of 100000 jobs")
    assert.strictEqual(yield* queue.offer(-1, { id: "7" }), "7")
    yield* queue.take(() => Effect.void)
    yield* queue.offer(-1, { id: "0" })
    assert.strictEqual(yield* resultOf(queue.offer(-1)), "ok")
    assert.strictEqual(yield* resultOf(queue.offer(-1)), "PersistedQueueError")
  })

  test("name a bad option and what is allowed", function*() {
    const bulkhead = yield* limitOf(1)
    const run = () => Effect.void
    assert.include(yield* defectOf(make(bulkhead, run, { maxAttempts: 0 })), "maxAttempts: expected a whole number")
    assert.include(
      yield* defectOf(make(bulkhead, run, { classify: "answer" as never })),
      "classify: expected a function"
    )
    assert.include(yield* defectOf(make({ limit: 2 } as never, run)), "bulkhead: expected a bulkhead")
    yield* observed(({ logs }) =>
      Effect.gen(function*() {
        yield* make(bulkhead.with({ weight: -1 }), run)
        yield* pass(1000)
        assert.deepStrictEqual(logs, ["Error No more jobs are taken: their bulkhead died"])
        assert.deepStrictEqual(yield* problems, ["No more jobs are taken: their bulkhead died"])
      })
    )
  })
})
