import { assert, beforeAll, it } from "@effect/vitest"
import { Clock, Deferred, Duration, Effect, Layer, Schedule, Schema, type Scope } from "effect"
import { RedisConnection } from "effect-bulkhead/redis"
import { Jobs, WorkerPool } from "effect-bulkhead/workers"
import { PersistedQueue, Redis } from "effect/persistence"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { copyFileSync, existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { firstRelease, hasHistory } from "../firstRelease.ts"
import { installedProject, root } from "../installed.ts"
import {
  command,
  describeWithRedis,
  redisCluster,
  redisClusterOf,
  redisSentinel,
  type RedisServer,
  redisServer
} from "../redis.ts"
import { defectOf, observed, resultOf } from "../support.ts"
import { type Store, stores } from "./fixtures/store.ts"
import { Tasks } from "./fixtures/tasks.ts"
import { limitOf, make, problems } from "./jobsSupport.ts"
import { eventually, node, pidIn, tempDir, until } from "./support.ts"

const fixture = installedProject("test/workers/fixtures")

beforeAll(() =>
  symlinkSync(join(root, "node_modules/redis"), join(fixture("replica"), "../../../../../node_modules/redis"))
)

type Services = PersistedQueue.PersistedQueueFactory | Redis.Redis | Scope.Scope

const send = <A = number>(name: string, ...args: Array<string>) =>
  Redis.Redis.use((redis) => redis.send<A>(name, ...args))

const offer = (name: string, ...jobs: Array<number>) =>
  Effect.flatMap(
    PersistedQueue.make({ name, schema: Schema.Int }),
    (queue) => Effect.forEach(jobs, (job) => queue.offer(job, { id: `${job}` }))
  )

const failedIn = (key: string) =>
  Effect.map(
    send<Array<string>>("LRANGE", key, "0", "-1"),
    (records) => records.map((record) => JSON.parse(record) as { id: string; element: number; lastFailure: string })
  )

/** Locks outlast any test, so that a slow machine loses none. This is their running out, once their process is dead. */
const expireLocks = Effect.flatMap(
  send<Array<string>>("KEYS", "*lock:*"),
  Effect.forEach((key) => send("DEL", key))
)

/** Starts processes that run `replica.ts`, and reads the states that they have been told. */
const replicas = (store: Store, url: string, ...queues: Array<string>) =>
  Effect.map(tempDir, (dir) => ({
    start: node(fixture("replica"), store, url, `${dir}/log`, ...queues),
    log: () => existsSync(`${dir}/log`) ? readFileSync(`${dir}/log`, "utf8").trim().split("\n") : []
  }))

/** Leaves a job claimed by a process that has died. Its lock is still there. */
const loseJob = Effect.fnUntraced(function*(store: Store, url: string, job: number) {
  const replica = yield* replicas(store, url, "reports")
  yield* offer("reports", job)
  const child = yield* replica.start
  yield* eventually(() => replica.log().includes(`${job} Running #1`))
  child.kill("SIGKILL")
  yield* Effect.promise(() => once(child, "exit"))
})

/** Our store renews and sweeps six times for each lock, so a test that waits for a sweep needs a short one. */
const LOCK: Record<Store, number> = { "Effect's store": 60_000, "our store": 1200 }

/** The tests of this file mostly wait, so they run together, each with a server and a status of its own. */
const test = <D extends { readonly url: string }>(
  name: string,
  [store, deployment]: readonly [Store, Effect.Effect<D, never, Scope.Scope>],
  body: (deployment: D, logs: Array<string>) => Effect.gen.Return<void, unknown, Services>,
  lock: number = 60_000
) =>
  it.live(name, () =>
    observed(({ logs }) =>
      Effect.flatMap(
        deployment,
        (started) =>
          Effect.provide(Effect.scoped(Effect.gen(() => body(started, logs))), stores[store](started.url, lock))
      )
    ), { concurrent: true })

for (const store of ["Effect's store", "our store"] as const) {
  const on = [store, redisServer] as const

  describeWithRedis(`jobs in Redis, in ${store}`, () => {
    for (const neighbours of store === "our store" ? ["reports"] : ["reports", "receipts"]) {
      test(`only the job that kills its process fails, with three ${neighbours} beside it`, on, function*({ url }) {
        yield* offer("reports", 0)
        yield* offer(neighbours, 1, 2, 3)
        const replica = yield* replicas(store, url, "reports", "receipts")
        const ended = () => replica.log().filter((line) => /Succeeded|Failed/.test(line))
        while (ended().length < 4) {
          const child = yield* replica.start
          yield* eventually(() => child.signalCode !== null || ended().length === 4)
          if (child.signalCode !== null) yield* expireLocks
        }
        assert.sameMembers(ended(), ["0 Failed #2", "1 Succeeded #2", "2 Succeeded #2", "3 Succeeded #2"])
        assert.sameMembers(replica.log().filter((line) => line.startsWith("0 Running")), [
          "0 Running #1",
          "0 Running #2"
        ])
        const [record] = yield* until(failedIn("effectq:reports:failed"), ({ length }) => length === 1)
        assert.include(record.lastFailure, "lost during its last attempt")
      })
    }

    const faults: Record<string, (server: RedisServer) => Effect.Effect<unknown, unknown, Redis.Redis>> = {
      "a dropped connection": (server) =>
        Effect.gen(function*() {
          // The pause keeps a sweep waiting for its answer, so that the connection drops under it.
          yield* command(server, "CLIENT", "PAUSE", "60000", "WRITE")
          const drop = Effect.andThen(Effect.sleep(300), command(server, "CLIENT", "KILL", "TYPE", "normal"))
          yield* until(Effect.andThen(drop, problems), ({ length }) => length > 0)
          yield* command(server, "CLIENT", "UNPAUSE")
        }),
      "commands that fail for a while": (server) =>
        Effect.gen(function*() {
          yield* command(server, "ACL", "SETUSER", "default", "-@scripting")
          yield* until(problems, ({ length }) => length > 0)
          yield* command(server, "ACL", "SETUSER", "default", "+@all")
        }),
      "an outage": (server) =>
        Effect.gen(function*() {
          yield* command(server, "SAVE")
          yield* server.stop
          yield* until(problems, ({ length }) => length > 0)
          yield* server.restart
        })
    }
    for (const [name, fault] of Object.entries(faults)) {
      test(`a dead process's job comes back after ${name}, which the status shows`, on, function*(server, logs) {
        yield* loseJob(store, server.url, 100)
        const jobs = yield* make(yield* limitOf(1), () => Effect.void)
        yield* jobs.offer(1)
        yield* eventually(() => jobs.log.includes("1 Succeeded #1"))
        yield* fault(server)
        yield* Effect.retry(expireLocks, Schedule.spaced(20))
        yield* eventually(() => jobs.log.includes("100 Succeeded #2"))
        assert.isTrue(logs.some((line) => line.startsWith("Warn The job store failed: ")))
      }, LOCK[store])
    }

    test("a dead process's job comes back after a moment as a replica", on, function*(server) {
      yield* loseJob(store, server.url, 100)
      // A replica refuses only a sweep that has something to write.
      yield* expireLocks
      const primary = yield* redisServer
      yield* primary.freeze
      yield* command(server, "REPLICAOF", "127.0.0.1", `${primary.port}`)
      const jobs = yield* make(yield* limitOf(1), () => Effect.void)
      yield* until(problems, ({ length }) => length > 0)
      yield* command(server, "REPLICAOF", "NO", "ONE")
      yield* eventually(() => jobs.log.includes("100 Succeeded #2"))
    }, LOCK[store])

    test("a running job whose lock ran out in an outage does not run twice", on, function*(server) {
      yield* loseJob(store, server.url, 100)
      const go = yield* Deferred.make<void>()
      const jobs = yield* make(yield* limitOf(2), (job) => job === 1 ? Deferred.await(go) : Effect.void)
      yield* jobs.offer(1, { id: "1" })
      yield* eventually(() => jobs.log.length === 1)
      yield* command(server, "ACL", "SETUSER", "default", "-@scripting")
      yield* until(problems, ({ length }) => length > 0)
      yield* expireLocks
      yield* command(server, "ACL", "SETUSER", "default", "+@all")
      // The dead process's job shows that a sweep has run. It waits for the running one.
      yield* until(send<string>("HGET", "effectq:reports:attempts", "100"), (count) => count === "2")
      assert.strictEqual(yield* send("LLEN", "effectq:reports"), 0)
      assert.deepStrictEqual(jobs.log, ["1 Running #1"])
      yield* Deferred.succeed(go, undefined)
      yield* eventually(() => jobs.log.length === 4)
      assert.deepStrictEqual(jobs.log.slice(1), ["1 Succeeded #1", "100 Running #2", "100 Succeeded #2"])
    }, store === "our store" ? 6000 : 60_000)

    test("a job that is not idempotent does not run again after losing its process", on, function*({ url }) {
      yield* loseJob(store, url, 100)
      yield* expireLocks
      const jobs = yield* make(yield* limitOf(1), () => Effect.void, { idempotent: false })
      const [record] = yield* until(failedIn("effectq:reports:failed"), ({ length }) => length === 1)
      assert.include(record.lastFailure, "may have taken effect")
      assert.deepStrictEqual(jobs.log, ["100 Failed #2"])
    })

    test("what 0.1.0 left queued, delayed, running, finished and failed opens whole", on, function*() {
      const now = yield* Clock.currentTimeMillis
      const dead = `{"id":"dead","element":2,"attempts":2,"lastFailure":"Error: no paper","failedAt":${now}}`
      // The keys of a 0.1.0 process, as it left them but for the times.
      const ids = [
        now,
        "done",
        2e15 + now,
        "dead",
        ...["later", "queued", "retrying", "running"].flatMap((id) => [1e15, id])
      ]
      yield* send("ZADD", "effectq:reports:ids", ...ids.map(String))
      yield* send("RPUSH", "effectq:reports", `{"id":"queued","element":5}`, `{"id":"b28fc0e8","element":6}`)
      yield* send("ZADD", "effectq:reports:delayed", `${now}`, `{"id":"retrying","element":3}`)
      yield* send("ZADD", "effectq:reports:delayed", `${now + 100}`, `{"id":"later","element":7}`)
      yield* send("HSET", "effectq:reports:pending", "running", `{"id":"running","element":4}`)
      yield* send("HSET", "effectq:reports:owners", "running", "effectq:lock:c0064618:1")
      yield* send("HSET", "effectq:reports:attempts", "retrying", "1", "running", "1")
      yield* send("RPUSH", "effectq:reports:failed", dead)

      const jobs = yield* make(yield* limitOf(2), () => Effect.void, { maxAttempts: 2 })
      yield* Effect.forEach(["done", "dead"], (id) => jobs.offer(9, { id }))
      yield* until(send<Array<string>>("KEYS", "effectq:*"), ({ length }) => length === 2)
      assert.sameMembers(
        jobs.log.filter((line) => !line.includes("Running")),
        ["3 Succeeded #2", "4 Succeeded #2", "5 Succeeded #1", "6 Succeeded #1", "7 Succeeded #1"]
      )
      assert.deepStrictEqual(yield* send<Array<string>>("LRANGE", "effectq:reports:failed", "0", "-1"), [dead])
    })

    test("are kept as failed, with their own cause, as soon as the last attempt fails", on, function*() {
      const retrySchedule = Schedule.spaced("1 hour")
      const jobs = yield* make(yield* limitOf(1), () => Effect.fail("no paper"), { maxAttempts: 1, retrySchedule })
      yield* jobs.offer(1)
      const [record] = yield* until(failedIn("effectq:reports:failed"), ({ length }) => length === 1)
      assert.include(record.lastFailure, "no paper")
      assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Failed #1"])
    })

    test("are kept as failed without the secrets of their error's URL", on, function*() {
      const error = new Error("POST https://ann:secret@hooks.example/secret?token=secret failed")
      const jobs = yield* make(yield* limitOf(1), () => Effect.fail(error), { maxAttempts: 1 })
      yield* jobs.offer(1)
      const [record] = yield* until(failedIn("effectq:reports:failed"), ({ length }) => length === 1)
      assert.include(record.lastFailure, "Error: POST https://hooks.example/…\n    at ")
      assert.notInclude(record.lastFailure, "secret")
    })

    test("wait in the store for a long retryAfter", on, function*() {
      const before = yield* Clock.currentTimeMillis
      const jobs = yield* make(yield* limitOf(1), () => Effect.fail({ retryAfter: Duration.days(400) }))
      yield* jobs.offer(1)
      const due = send<Array<string>>(
        "ZRANGEBYSCORE",
        "effectq:reports:delayed",
        `${before + 400 * 86_400_000}`,
        "+inf"
      )
      yield* until(due, ({ length }) => length === 1)
      assert.deepStrictEqual(jobs.log, ["1 Running #1", "1 Waiting #1"])
    })

    test("go back to the store at shutdown, and the idle permit goes back to the bulkhead", on, function*() {
      const bulkhead = yield* limitOf(2)
      const first = yield* make(bulkhead, () => Effect.never, { drain: 0 })
      yield* until(bulkhead.stats, ({ active, admitted }) => admitted === 1 && active === 0)
      yield* Effect.forEach([1, 2, 3], (job) => first.offer(job))
      yield* until(first.stats, ({ running }) => running === 2)
      yield* first.drain
      yield* until(send("LLEN", "effectq:reports"), (length) => length === 3)
      assert.strictEqual(yield* send("HLEN", "effectq:reports:attempts"), 0)
    })
  })
}

describeWithRedis("Jobs.layerRedis", () => {
  const on = ["our store", redisServer] as const
  const layerAt = (url: string, options?: Jobs.RedisOptions) =>
    Layer.provide(Jobs.layerRedis({ pollInterval: 20, ...options }), RedisConnection.layer({ url }))
  /** With a store of its own, as in another process. */
  const elsewhere = <A, E, R>(url: string, effect: Effect.Effect<A, E, R>, options?: Jobs.RedisOptions) =>
    Effect.flatMap(Layer.build(layerAt(url, options)), (context) => Effect.provide(effect, context))

  test("runs, retries, fails and recovers jobs on a Cluster of three", ["our store", redisCluster], function*({ url }) {
    yield* loseJob("our store", url, 100)
    yield* expireLocks
    const run = (job: number) => job === 2 ? Effect.fail("no paper") : Effect.void
    const options = { maxAttempts: 2, retrySchedule: Schedule.spaced(1) }
    const queues = [
      yield* make(yield* limitOf(2), run, options),
      yield* make(yield* limitOf(2, "other"), run, { ...options, name: "a {tag} of its own" })
    ]
    for (const jobs of queues) {
      yield* Effect.all([jobs.offer(1), jobs.offer(2, { id: "{x}" }), jobs.offer(3, { id: "{y}", delay: 1 })])
      yield* eventually(() =>
        ["1 Succeeded #1", "2 Failed #2", "3 Succeeded #1"].every((line) => jobs.log.includes(line))
      )
    }
    yield* eventually(() => queues[0].log.includes("100 Succeeded #2"))
    yield* until(failedIn("{effectq}:reports:failed"), ({ length }) => length === 1)
    // A store cleans up as it starts.
    yield* elsewhere(url, Effect.void, { failedTimeToLive: 1 }).pipe(
      Effect.andThen(Effect.sleep(100)),
      Effect.andThen(send<Array<string>>("KEYS", "*:failed")),
      Effect.repeat({ until: ({ length }) => length === 0 })
    )
  })

  test(
    "runs the jobs that Effect's store took on a Cluster of one, where the status says that it cannot run them",
    ["Effect's store", redisClusterOf(1)],
    function*({ url }) {
      const stranded = yield* make(yield* limitOf(1, "old"), () => Effect.void)
      yield* Effect.all([
        stranded.offer(1),
        stranded.offer(2),
        stranded.offer(3, { delay: 1 }),
        stranded.offer(4, { delay: "1 day" })
      ])
      assert.include((yield* until(problems, ({ length }) => length > 0))[0], "On a Redis Cluster, use Jobs.layerRedis")
      yield* stranded.drain
      const log: Array<number> = []
      const consumer = Effect.flatMap(
        limitOf(1),
        (bulkhead) => make(bulkhead, (job) => Effect.sync(() => log.push(job)))
      )
      yield* Effect.all([elsewhere(url, consumer), elsewhere(url, consumer)], { concurrency: 2 })
      yield* eventually(() => log.length >= 3)
      yield* until(send<Array<string>>("KEYS", "effectq:*"), ({ length }) => length === 0)
      assert.sameMembers(log, [1, 2, 3])
      assert.strictEqual(yield* send("ZCARD", "{effectq}:reports:delayed"), 1)
    }
  )

  test("follows a Sentinel's failover, and recovers jobs after it", ["our store", redisSentinel], function*(sentinel) {
    const [primary, replica] = sentinel.servers
    yield* loseJob("our store", sentinel.url, 100)
    const jobs = yield* make(yield* limitOf(1), () => Effect.void)
    yield* until(command<number>(replica, "HLEN", "effectq:reports:pending"), (length) => length === 1)
    yield* sentinel.failover
    yield* primary.stop
    yield* Effect.retry(Effect.andThen(jobs.offer(1, { id: "1" }), expireLocks), Schedule.spaced(20))
    yield* eventually(() => jobs.log.includes("1 Succeeded #1") && jobs.log.includes("100 Succeeded #2"))
  }, LOCK["our store"])

  if (!hasHistory) it.skip("opens whole the jobs of a real 0.1.0 process (this clone lacks that release)")
  else {
    test("opens whole the jobs of a real 0.1.0 process, in each state that it left them", on, function*({ url }) {
      const cwd = yield* firstRelease
      copyFileSync(join(root, "test/workers/fixtures/everyState.ts"), join(cwd, "src/everyState.ts"))
      const child = yield* Effect.acquireRelease(
        Effect.sync(() =>
          spawn(process.execPath, ["--import", "tsx", "src/everyState.ts", url], { cwd, stdio: "inherit" })
        ),
        (child) => Effect.sync(() => child.kill("SIGKILL"))
      )
      assert.deepStrictEqual(yield* Effect.promise(() => once(child, "exit")), [null, "SIGKILL"])
      yield* expireLocks
      const delayed = yield* send<Array<string>>("ZRANGE", "effectq:reports:delayed", "0", "-1")
      yield* send("ZADD", "effectq:reports:delayed", ...delayed.flatMap((record) => ["0", record]))

      const ran: Record<string, unknown> = {}
      const jobs = yield* Jobs.make({
        name: "reports",
        schema: Schema.Struct({ text: Schema.String, cents: Schema.BigInt, due: Schema.Date }),
        bulkhead: yield* limitOf(2),
        maxAttempts: 2,
        run: (job, { attempts, id }) => Effect.sync(() => ran[id] = { ...job, attempts })
      })
      const job = { text: `"Zoë" 🧾\n`, cents: 2n ** 64n, due: new Date(1e12) }
      yield* Effect.forEach(["done", "dead"], (id) => jobs.offer(job, { id }))
      yield* until(send<Array<string>>("KEYS", "effectq:*"), ({ length }) => length === 2)
      const [first, second] = [1, 2].map((attempts) => ({ ...job, attempts }))
      assert.deepStrictEqual(ran, { queued: first, delayed: first, retrying: second, running: second })
      assert.deepStrictEqual((yield* failedIn("effectq:reports:failed")).map(({ id }) => id), ["dead"])
    }, LOCK["our store"])
  }

  test("starts while Redis is down, and says so", on, function*(server) {
    yield* server.stop
    const jobs = yield* elsewhere(server.url, make(yield* limitOf(1), () => Effect.void))
    assert.strictEqual(yield* resultOf(jobs.offer(1)), "PersistedQueueError")
    assert.include((yield* until(problems, ({ length }) => length > 0))[0], `127.0.0.1:${server.port}`)
    yield* server.restart
    yield* Effect.retry(jobs.offer(2), Schedule.spaced(20))
    yield* eventually(() => jobs.log.includes("2 Succeeded #1"))
  })

  test("tells another process's retries from lost jobs, and leaves no note behind", on, function*({ url }) {
    const options = { maxAttempts: 2, retrySchedule: Schedule.spaced("1 hour"), drain: 0 }
    const first = yield* elsewhere(url, make(yield* limitOf(2), () => Effect.fail("down"), options))
    yield* offer("reports", 1, 2)
    const records = yield* until(
      send<Array<string>>("ZRANGE", "effectq:reports:delayed", "0", "-1"),
      (r) => r.length === 2
    )
    yield* first.drain
    yield* send("ZADD", "effectq:reports:delayed", ...records.flatMap((record) => ["0", record]))
    const go = yield* Deferred.make<void>()
    const second = yield* make(yield* limitOf(2, "next"), () => Deferred.await(go), options)
    yield* until(second.stats, ({ running }) => running === 2)
    yield* Deferred.succeed(go, undefined)
    yield* until(send<Array<string>>("KEYS", "*"), ({ length }) => length === 1)
    assert.includeMembers(second.log, ["1 Succeeded #2", "2 Succeeded #2"])
  })

  test(
    "gives a job one run alone if its last attempt, a retry, lost its process beside others",
    on,
    function*({ url }) {
      const options = { maxAttempts: 2, retrySchedule: Schedule.spaced("1 hour") }
      const first = yield* elsewhere(url, make(yield* limitOf(1), () => Effect.fail("down"), options))
      yield* offer("reports", 100)
      const [record] = yield* until(
        send<Array<string>>("ZRANGE", "effectq:reports:delayed", "0", "0"),
        (r) => r.length > 0
      )
      yield* first.drain
      yield* send("ZADD", "effectq:reports:delayed", "0", record)
      const replica = yield* replicas("our store", url, "reports")
      const child = yield* replica.start
      yield* eventually(() => replica.log().includes("100 Running #2"))
      child.kill("SIGKILL")
      yield* Effect.promise(() => once(child, "exit"))
      yield* expireLocks
      const last = yield* make(yield* limitOf(1, "last"), () => Effect.void, options)
      yield* eventually(() => last.log.length > 0 && !last.log.at(-1)!.includes("Running"))
      assert.deepStrictEqual(last.log, ["100 Running #2", "100 Succeeded #2"])
    }
  )

  test("refuses offers past maxBacklog, even in a burst", on, function*({ url }) {
    const queue = yield* elsewhere(url, PersistedQueue.make({ name: "reports", schema: Schema.Int }), { maxBacklog: 5 })
    yield* queue.offer(0, { delay: "1 day" })
    const results = yield* Effect.replicateEffect(resultOf(queue.offer(1)), 50, { concurrency: "unbounded" })
    assert.lengthOf(results.filter((result) => result === "ok"), 4)
    assert.include((yield* Effect.flip(queue.offer(2))).message, `"reports" is full`)
    yield* queue.take(() => Effect.void)
    assert.strictEqual(yield* resultOf(queue.offer(3)), "ok")
  })

  test("names a bad option, and a queue whose keys would be another's", on, function*({ url }) {
    assert.include(
      yield* defectOf(elsewhere(url, Effect.void, { prefix: "jobs*" })),
      "prefix: expected some text without"
    )
    assert.include(
      yield* defectOf(elsewhere(url, Effect.void, { maxBacklog: 0 })),
      "maxBacklog: expected a whole number"
    )
    assert.include(yield* defectOf(offer("reports:failed", 1)), `cannot end in ":failed"`)
    const bulkhead = yield* limitOf(1)
    assert.include(yield* defectOf(make(bulkhead, () => Effect.void, { name: "a:ids" })), `cannot end in ":ids"`)
  })
})

it.effect("on a pool, four long reports never delay a receipt", () =>
  Effect.gen(function*() {
    const dir = yield* tempDir
    const pool = yield* WorkerPool.make(Tasks, { name: "pool", entry: fixture("entry"), size: 2 })
    const reports = yield* make(
      yield* limitOf(2),
      (n) => pool.run("Wait", { started: `${dir}/${n}`, until: `${dir}/go` })
    )
    const receipts = yield* make(yield* limitOf(1, "receipts"), () => Effect.void, { name: "receipts" })
    yield* Effect.forEach([1, 2, 3, 4], (job) => reports.offer(job))
    yield* Effect.all([pidIn(`${dir}/1`), pidIn(`${dir}/2`)])
    // The clock stands still, so the receipt waits for no timer either.
    yield* receipts.offer(1)
    yield* until(receipts.stats, ({ succeeded }) => succeeded === 1)
    assert.deepStrictEqual(reports.log, ["1 Running #1", "2 Running #1"])
    writeFileSync(`${dir}/go`, "")
    yield* until(reports.stats, ({ succeeded }) => succeeded === 4)
  }).pipe(Effect.scoped, Effect.provide(Jobs.layerMemory)))
