import { assert, describe } from "@effect/vitest"
import { Clock, Data, Duration, Effect, Layer, Schedule, Schema } from "effect"
import { Bulkhead, CircuitBreaker, Execution, RateLimit, Work } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { Jobs } from "effect-bulkhead/workers"
import { HttpClient, HttpClientResponse } from "effect/http"
import { PersistedQueue } from "effect/persistence"
import { SqlError } from "effect/sql"
import { dependency } from "../errors/support.ts"
import { start } from "../support.ts"
import { limitOf, make, pass, testIn, unscattered } from "./jobsSupport.ts"
import { until } from "./support.ts"

const MINUTE = 60_000
const HOUR = 60 * MINUTE

class Busy extends Data.TaggedError("Busy")<{ readonly retryAfter: Duration.Duration }> {}
class NoSuchUser extends Data.TaggedError("NoSuchUser") {}

const classify = (error: unknown) =>
  error instanceof NoSuchUser ? "answer" as const : error instanceof Busy ? "throttled" as const : undefined

const busyFor = (millis: number) => Effect.fail(new Busy({ retryAfter: Duration.millis(millis) }))

const networkError = (code: string, syscall: string) => Object.assign(new Error(code), { code, syscall })

/** Work that notes when each of its runs began. It is told how many there have been, this one included. */
const timed = <A, E>(work: (runs: number) => Effect.Effect<A, E>) => {
  const times: Array<number> = []
  return { times, run: () => Effect.flatMap(Clock.currentTimeMillis, (now) => work(times.push(now))) }
}

const stores = {
  "our store": Jobs.layerMemory,
  "Effect's store": Layer.provide(PersistedQueue.layer, PersistedQueue.layerStoreMemory)
}

for (const [name, store] of Object.entries(stores)) {
  const test = testIn(store)

  describe(`in ${name}, a job`, () => {
    for (const share of ["whole", "partition", "key"] as const) {
      test(`that calls its own bulkhead (${share}), which has no queue, fails after its attempts`, function*() {
        const db = yield* Bulkhead.make({
          name: "db",
          limit: share === "whole" ? 1 : 4,
          partitions: { bulk: { max: 1 } },
          perKey: { limit: 1, queue: 0 }
        })
        const own = { whole: db, partition: db.with({ partition: "bulk" }), key: db.with({ key: "a" }) }[share]
        const { run, times } = timed(() => own(Effect.void))
        const jobs = yield* make(own, run, { maxAttempts: 3 })
        yield* jobs.offer(1)
        yield* pass(HOUR)
        assert.lengthOf(times, 3)
        assert.strictEqual(jobs.log.at(-1), "1 Failed #3")
      })
    }

    const outages = {
      "a paused bulkhead": Effect.map(limitOf(0, "mail"), (policy) => ({ policy, end: policy.resize(1) })),
      "a bulkhead whose calls hang": Effect.gen(function*() {
        const policy = yield* limitOf(1, "mail")
        yield* start(policy(Effect.never))
        return { policy, end: policy.resize(2) }
      }),
      "a breaker that is forced open": Effect.gen(function*() {
        const policy = yield* CircuitBreaker.make({ name: "mail" })
        yield* policy.forceOpen
        return { policy, end: policy.reset }
      })
    }
    for (const [refuser, outage] of Object.entries(outages)) {
      test(`that ${refuser} refuses is not run again until it has room, and does not fail`, function*() {
        const { end, policy } = yield* outage
        const { run, times } = timed(() => policy(Effect.void) as Effect.Effect<void, unknown>)
        const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 1 })
        yield* jobs.offer(1)
        yield* pass(2 * HOUR)
        assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Waiting #1"])
        yield* end
        yield* pass(30_000)
        assert.lengthOf(times, 2)
        assert.strictEqual(jobs.log.at(-1), "1 Succeeded #1")
      })
    }

    test("that an open breaker refuses runs as its probe, though nobody else calls it", function*() {
      const breaker = yield* CircuitBreaker.make({ name: "mail", openFor: "5 minutes" })
      yield* Effect.replicateEffect(Effect.ignore(breaker(Effect.fail("down"))), 100)
      const jobs = yield* make(yield* limitOf(1), () => breaker(Effect.void), { maxAttempts: 1 })
      yield* jobs.offer(1)
      yield* pass(10 * MINUTE)
      assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Waiting #1", "1 Running #1", "1 Succeeded #1"])
    })

    test("that does unprotected work and is then refused runs ever more rarely for a day, and then fails", function*() {
      const full = (yield* Bulkhead.make({ name: "db", limit: 2, perKey: { limit: 1 } })).with({ key: "a" })
      yield* start(full(Effect.never))
      const { run, times } = timed(() => full(Effect.void))
      const jobs = yield* unscattered(make(yield* limitOf(1), run, { maxAttempts: 3 }))
      yield* jobs.offer(1)
      yield* pass(HOUR)
      assert.lengthOf(times, 14)
      yield* pass(30 * HOUR)
      assert.lengthOf(times, 43)
      assert.isAbove(times[40], 24 * HOUR)
      assert.strictEqual(jobs.log.at(-1), "1 Failed #3")
    })

    test("whose inner bulkhead closes under it every time comes to an end", function*() {
      const { run, times } = timed(() =>
        Effect.scoped(Effect.gen(function*() {
          const inner = yield* limitOf(1, "inner")
          yield* Effect.forkChild(inner.drain)
          return yield* inner(Effect.never)
        }))
      )
      const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 1 })
      yield* jobs.offer(1)
      yield* pass(30 * HOUR)
      assert.lengthOf(times, 41)
      assert.strictEqual(jobs.log.at(-1), "1 Failed #1")
    })

    test("spends an attempt when it is refused after a promise has resolved", function*() {
      const full = yield* limitOf(0, "full")
      const { run, times } = timed(() => Effect.andThen(Work.promise(() => Promise.resolve()), full(Effect.void)))
      const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 2 })
      yield* jobs.offer(1)
      yield* pass(MINUTE)
      assert.lengthOf(times, 2)
      assert.strictEqual(jobs.log.at(-1), "1 Failed #2")
    })

    test("in a backlog behind a rate limit with no queue gets its turn", function*() {
      const limit = yield* Effect.provide(
        RateLimit.make({ name: "api", limit: 2, window: MINUTE }),
        RateLimit.layerMemory
      )
      const jobs = yield* make(yield* limitOf(4), () => limit(Effect.void), { maxAttempts: 1 })
      for (let job = 0; job < 20; job++) yield* jobs.offer(job)
      yield* pass(HOUR)
      assert.include(yield* jobs.stats, { succeeded: 20, failed: 0 })
    })

    test("waits for its error's retryAfter of 15 minutes with no permit, and then succeeds", function*() {
      const bulkhead = yield* limitOf(1)
      const { run, times } = timed(() =>
        Effect.flatMap(Clock.currentTimeMillis, (now) => now < 15 * MINUTE ? busyFor(15 * MINUTE - now) : Effect.void)
      )
      const jobs = yield* make(bulkhead, run)
      yield* jobs.offer(1)
      yield* pass(14 * MINUTE)
      assert.include(yield* bulkhead.stats, { active: 0 })
      yield* pass(2 * MINUTE)
      assert.deepStrictEqual(times, [0, 15 * MINUTE])
      assert.strictEqual(jobs.log.at(-1), "1 Succeeded #2")
    })

    for (const wait of [10_000, 15 * MINUTE]) {
      test(`that is throttled for ${wait} ms more often than it has attempts succeeds, and is never early`, function*() {
        const { run, times } = timed((runs) => runs <= 5 ? busyFor(wait) : Effect.void)
        const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 2, classify })
        yield* jobs.offer(1)
        yield* pass(2 * HOUR)
        assert.deepStrictEqual(times, [0, 1, 2, 3, 4, 5].map((n) => n * wait))
        assert.include(yield* jobs.stats, { succeeded: 1, failed: 0 })
      })
    }

    test("keeps its retryAfter when another consumer takes over", function*() {
      const { run, times } = timed((runs) => runs === 1 ? busyFor(24 * HOUR) : Effect.void)
      const first = yield* make(yield* limitOf(1), run, { classify })
      yield* first.offer(1)
      yield* pass(MINUTE)
      yield* first.drain
      yield* make(yield* limitOf(1, "next"), run, { classify })
      yield* pass(25 * HOUR)
      assert.deepStrictEqual(times, [0, 24 * HOUR])
    })

    test("that is throttled after it has had an effect spends its attempts", function*() {
      const db = yield* limitOf(1, "db")
      const { run, times } = timed(() => Effect.andThen(db(Effect.void), busyFor(MINUTE)))
      const jobs = yield* make(yield* limitOf(1), run, { maxAttempts: 3, classify })
      yield* jobs.offer(1)
      yield* pass(HOUR)
      assert.deepStrictEqual(times, [0, MINUTE, 2 * MINUTE])
    })

    const hopeless = {
      "by its own classify": [Effect.fail(new NoSuchUser()), { classify }],
      "that a promise threw": [Work.tryPromise(() => Promise.reject(new NoSuchUser())), { classify }],
      "that the built-in table knows": [
        Effect.fail(
          new SqlError.SqlError({ reason: new SqlError.UniqueViolation({ cause: "23505", constraint: "pk" }) })
        ),
        {}
      ]
    } as const
    for (const [how, [work, options]] of Object.entries(hopeless)) {
      test(`fails at once with an answer ${how}`, function*() {
        const jobs = yield* make(yield* limitOf(1), () => work as Effect.Effect<never, unknown>, options)
        yield* jobs.offer(1)
        yield* pass(HOUR)
        assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Failed #1"])
      })
    }

    test("outlasts a change of credentials, unless classify calls that an answer", function*() {
      const denied = new SqlError.SqlError({ reason: new SqlError.AuthenticationError({ cause: "28P01" }) })
      for (
        const [classify, last] of [[undefined, "1 Succeeded #3"], [() => "answer" as const, "1 Failed #1"]] as const
      ) {
        const { run } = timed((runs) => runs < 3 ? Effect.fail(denied) : Effect.void)
        const jobs = yield* make(yield* limitOf(1, last), run, { name: last, idempotent: false, classify })
        yield* jobs.offer(1)
        yield* pass(HOUR)
        assert.strictEqual(jobs.log.at(-1), last)
      }
    })

    test("asks again after a 409 to a keyed request, unless classify calls that an answer", function*() {
      const keyed = { "Idempotency-Key": "a" }
      const cases = [
        ["keyed", keyed, undefined, "1 Succeeded #3"],
        ["plain", {}, undefined, "1 Failed #1"],
        ["classified", keyed, () => "answer" as const, "1 Failed #1"]
      ] as const
      for (const [name, headers, classify, last] of cases) {
        let requests = 0
        const client = HttpClient.make((request) =>
          Effect.sync(() =>
            HttpClientResponse.fromWeb(request, new Response(null, { status: ++requests < 3 ? 409 : 200 }))
          )
        ).pipe(ClientPolicy.protect(yield* limitOf(1, `${name} api`)), HttpClient.filterStatusOk)
        const run = () => client.post("http://localhost/mail", { headers })
        const jobs = yield* make(yield* limitOf(1, name), run, { name, classify })
        yield* jobs.offer(1)
        yield* until(Effect.andThen(pass(MINUTE), jobs.stats), ({ failed, succeeded }) => failed + succeeded === 1)
        assert.strictEqual(jobs.log.at(-1), last)
      }
    })

    test("goes by the verdicts of a dependency that it calls", function*() {
      const api = yield* dependency({ classify })
      const { run, times } = timed((runs) =>
        api.protect<never, unknown, never>(runs < 3 ? busyFor(MINUTE) : new NoSuchUser())
      )
      const jobs = yield* make(yield* limitOf(1), run, { idempotent: false })
      yield* jobs.offer(1)
      yield* pass(HOUR)
      assert.deepStrictEqual(times, [0, MINUTE, 2 * MINUTE])
      assert.match(jobs.log.at(-1)!, /^1 Failed/)
    })

    test("can read its attempt, and that it may be repeated, from Execution", function*() {
      const seen: Array<string> = []
      const note = Effect.map(Execution.current, ({ attempt, mayRepeat }) => seen.push(`${attempt} ${mayRepeat}`))
      const jobs = yield* make(yield* limitOf(1), () => Effect.flip(note), { maxAttempts: 2 })
      yield* jobs.offer(1)
      yield* pass(MINUTE)
      assert.deepStrictEqual(seen, ["0 true", "1 true"])
    })

    test("is retried if classify throws", function*() {
      const jobs = yield* make(yield* limitOf(1), () => Effect.fail("no paper"), {
        maxAttempts: 2,
        classify: () => "fatal" as never
      })
      yield* jobs.offer(1)
      yield* pass(MINUTE)
      assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Waiting #1", "1 Running #2", "1 Failed #2"])
    })

    test("is retried beside other jobs, on the last delay of a schedule that has ended", function*() {
      const { run, times } = timed(() => Effect.andThen(Effect.sleep(1000), Effect.fail("down")))
      const retrySchedule = Schedule.upTo(Schedule.exponential(1000), { times: 2 })
      const jobs = yield* make(yield* limitOf(2), run, { maxAttempts: 4, retrySchedule })
      yield* Effect.forEach([1, 2], (job) => jobs.offer(job))
      yield* pass(MINUTE)
      assert.deepStrictEqual(times, [0, 0, 2000, 2000, 5000, 5000, 8000, 8000])
    })

    test("that succeeded is not run again because a drain found it in onState", function*() {
      const { run, times } = timed(() => Effect.void)
      const onState = (state: Jobs.State<void, unknown>) => Effect.sleep(state._tag === "Succeeded" ? 1000 : 0)
      const options = { name: "reports", schema: Schema.Int, run, onState }
      const first = yield* Jobs.make({ ...options, bulkhead: yield* limitOf(1) })
      yield* first.offer(1)
      yield* pass(500)
      yield* start(first.drain)
      yield* Jobs.make({ ...options, bulkhead: yield* limitOf(1, "next") })
      yield* pass(MINUTE)
      assert.lengthOf(times, 1)
    })

    const endings: Record<string, readonly [Effect.Effect<unknown, unknown>, number]> = {
      "a refused connection": [Effect.fail(networkError("ECONNREFUSED", "connect")), 3],
      "a reset connection": [Effect.fail(networkError("ECONNRESET", "read")), 1],
      "an unknown error": [Effect.fail("no paper"), 1],
      "a defect": [Effect.die("a bug"), 1],
      "a timeout": [Effect.timeout(Effect.never, 1000), 1],
      "a drain": [Effect.never, 1]
    }
    for (const [ending, [work, runs]] of Object.entries(endings)) {
      test(`that is not idempotent and ends in ${ending} runs ${runs === 1 ? "once" : "again"}`, function*() {
        const options = { maxAttempts: 3, idempotent: false }
        const { run, times } = timed(() => work)
        const jobs = yield* make(yield* limitOf(1), run, options)
        yield* jobs.offer(1)
        yield* pass(MINUTE)
        yield* jobs.drain
        yield* make(yield* limitOf(1, "next"), run, options)
        yield* pass(MINUTE)
        assert.lengthOf(times, runs)
        assert.strictEqual(jobs.log.at(-1), `1 Failed #${runs}`)
      })
    }
  })
}

describe("a job that has lost a process", () => {
  /** To a consumer, a delivery that somebody else has failed looks like one that lost its process. */
  const lose = Effect.fnUntraced(function*(name: string, job: number) {
    const queue = yield* PersistedQueue.make({ name, schema: Schema.Int, retrySchedule: Schedule.spaced(1000) })
    yield* queue.offer(job)
    yield* Effect.flip(queue.take(() => Effect.fail("lost")))
  })
  const seconds = (job: number) => Effect.sleep(job * 1000)
  const test = testIn(Jobs.layerMemory)

  test("waits for the running jobs, and none of its queue starts until it ends", function*() {
    yield* lose("reports", 20)
    const jobs = yield* make(yield* limitOf(4), seconds)
    yield* jobs.offer(10)
    yield* pass(2000)
    yield* Effect.forEach([1, 2], (job) => jobs.offer(job))
    yield* pass(MINUTE)
    assert.deepStrictEqual(
      jobs.log.slice(0, 6),
      ["10 Running #1", "10 Succeeded #1", "20 Running #2", "20 Succeeded #2", "1 Running #1", "2 Running #1"]
    )
  })

  test("holds up another queue's lost jobs, but not its new ones", function*() {
    yield* lose("reports", 60)
    const reports = yield* make(yield* limitOf(1), seconds)
    yield* pass(2000)
    yield* lose("receipts", 2)
    const receipts = yield* make(yield* limitOf(1, "receipts"), seconds, { name: "receipts" })
    yield* pass(2000)
    yield* receipts.offer(1)
    yield* pass(30_000)
    assert.deepStrictEqual([reports.log, receipts.log], [["60 Running #2"], ["1 Running #1", "1 Succeeded #1"]])
    yield* pass(MINUTE)
    assert.strictEqual(receipts.log.at(-1), "2 Succeeded #2")
  })

  test("does not stop its queue for good when it, or a job before it, never ends", function*() {
    yield* lose("reports", 0)
    const jobs = yield* make(yield* limitOf(4), (job) => job === 1 ? Effect.void : Effect.never)
    yield* jobs.offer(2)
    yield* pass(2000)
    yield* jobs.offer(1)
    yield* pass(11 * MINUTE)
    assert.deepStrictEqual(jobs.log, ["2 Running #1", "0 Running #2", "1 Running #1", "1 Succeeded #1"])
  })

  testIn(stores["Effect's store"])("is not seen in each of a long backlog of another process's retries", function*() {
    for (let job = 0; job < 64; job++) yield* lose("reports", 10)
    const jobs = yield* make(yield* limitOf(32), seconds)
    yield* pass(6 * MINUTE)
    assert.include(yield* jobs.stats, { succeeded: 64 })
  })
})
