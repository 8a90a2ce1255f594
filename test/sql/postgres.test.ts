import { PgClient } from "@effect/sql-pg"
import { assert } from "@effect/vitest"
import { Deferred, Effect, Fiber, Latch, Layer, Stream } from "effect"
import { Bulkhead, Dependency, Execution, Retry } from "effect-bulkhead"
import { SqlPolicy } from "effect-bulkhead/sql"
import { SqlClient, type SqlError } from "effect/sql"
import { freePort } from "../../examples/fleet/redisServer.ts"
import { builtInVerdict, retryAfterOf } from "../../src/internal/compartment/knownErrors.ts"
import { start } from "../support.ts"
import { type Fault, proxyTo } from "./proxy.ts"
import {
  circuit,
  connectTo,
  database,
  describeWithPostgres,
  eventually,
  fateOf,
  portOfServer,
  protect,
  QUICK_RETRY,
  setUp,
  sqlTest,
  usePostgres
} from "./support.ts"

usePostgres()

const QUEUE = { size: 100, maxWait: "1 minute" } as const
const WAITS = { concurrent: true }

/** How many queries with `text` in them the server is running for a test. */
const runningFor = (admin: SqlClient.SqlClient, schema: string, text: string) =>
  Effect.map(
    admin`SELECT 1 FROM pg_stat_activity WHERE application_name = ${schema} AND state = 'active' AND query LIKE ${`%${text}%`}`,
    (rows) => rows.length
  )

/** The most that `count` has been so far. */
const peakOf = Effect.fnUntraced(function*(count: Effect.Effect<number, SqlError.SqlError>) {
  let peak = 0
  yield* Effect.forkScoped(eventually(Effect.map(count, (now) => (peak = Math.max(peak, now), false))))
  return Effect.sync(() => peak)
})

/** A lock that keeps the statements that ask for it running, until the test lets them go. */
const lockedBy = Effect.fnUntraced(function*(admin: SqlClient.SqlClient, schema: string) {
  const key = `hashtext('${schema}')`
  const holder = yield* admin.reserve
  yield* holder.executeRaw(`SELECT pg_advisory_lock(${key})`, [])
  return {
    wait: `pg_advisory_xact_lock_shared(${key})`,
    unlock: holder.executeRaw(`SELECT pg_advisory_unlock(${key})`, [])
  }
})

describeWithPostgres("judged by pg_stat_activity", () => {
  sqlTest("a flood of slow reports never passes its cap, and costs checkout no request", function*() {
    const { db, orders, raw, schema, sql } = yield* setUp(
      {
        timeout: "1 minute",
        bulkhead: { limit: 6, queue: QUEUE, partitions: { reports: { max: 2 }, checkout: {} } },
        breaker: {},
        retry: { baseDelay: "5 millis" },
        idempotent: true
      },
      { maxConnections: 6 }
    )
    const peak = yield* peakOf(runningFor(yield* connectTo(), schema, "pg_sleep"))
    const fates = new Set<string>()
    const slow = sql`SELECT pg_sleep(60)`
    const reports = [slow, Stream.runDrain(slow.stream), sql.withTransaction(slow)]
    const flood = yield* start(
      Effect.forEach(
        Array.from({ length: 42 }, (_, index) => reports[index % 3]),
        (report) =>
          fateOf(db.with({ timeout: "100 millis" })(report)).pipe(
            Effect.tap((fate) => Effect.sync(() => fates.add(fate))),
            Effect.delay("5 millis"),
            Effect.forever,
            Execution.with({ partition: "reports" })
          ),
        { concurrency: "unbounded" }
      )
    )
    let placed = 0
    const checkout = Effect.suspend(() => sql`INSERT INTO orders VALUES (${++placed})`).pipe(
      sql.withTransaction,
      Execution.with({ partition: "checkout" }),
      Effect.delay("10 millis")
    )
    const isOver = () => placed >= 100 && fates.has("CircuitBreakerError")
    yield* Effect.replicateEffect(Effect.repeat(checkout, { until: isOver }), 4, { concurrency: 4 })
    yield* Fiber.interrupt(flood)
    assert.strictEqual(yield* peak, 2)
    assert.lengthOf(yield* orders, placed)
    assert.strictEqual(yield* runningFor(raw, schema, "pg_sleep"), 0)
  }, WAITS)

  sqlTest("statements that time out and are retried never pass the cap either", function*() {
    const { active, schema, sql } = yield* setUp({
      timeout: "100 millis",
      bulkhead: { limit: 2, queue: QUEUE },
      breaker: { minimumCalls: 8 },
      retry: QUICK_RETRY,
      idempotent: true
    })
    const running = runningFor(yield* connectTo(), schema, "pg_sleep")
    const peak = yield* peakOf(running)
    const fates = yield* Effect.replicateEffect(fateOf(sql`SELECT pg_sleep(60)`), 10, { concurrency: "unbounded" })
    assert.include(fates, "MayHaveRun TimeoutError")
    assert.strictEqual(yield* fateOf(sql`SELECT 1`), "NeverRan CircuitBreakerError")
    assert.isAtMost(yield* peak, 2)
    assert.deepStrictEqual([yield* active, yield* running], [0, 0])
  }, WAITS)

  sqlTest("concurrent statements under one protect use one connection at a time", function*() {
    const { db, schema, sql } = yield* setUp({ bulkhead: { limit: 1 } })
    const peak = yield* peakOf(runningFor(yield* connectTo(), schema, "pg_sleep"))
    yield* db.protect(Effect.replicateEffect(sql`SELECT pg_sleep(0.05)`, 6, { concurrency: "unbounded" }))
    assert.strictEqual(yield* peak, 1)
  }, WAITS)

  sqlTest("a statement in a Stream's reader takes a second permit, inside protect too", function*() {
    const { active, db, sql } = yield* setUp({ bulkhead: { limit: 2 } })
    const read = Stream.runCollect(Stream.mapEffect(sql`SELECT 1`.stream, () => sql.withTransaction(active)))
    assert.deepStrictEqual([yield* read, yield* db.protect(read)], [[2], [2]])
  })

  sqlTest("Execution.with keeps the last permit for checkout", function*() {
    const { sql } = yield* setUp({ bulkhead: { limit: 2, partitions: { reports: { max: 1 }, checkout: {} } } })
    yield* Execution.with({ partition: "reports" })(sql.reserve)
    const fateIn = (partition: string) => sql`SELECT 1`.pipe(sql.withTransaction, Execution.with({ partition }), fateOf)
    assert.deepStrictEqual([yield* fateIn("reports"), yield* fateIn("checkout")], ["NeverRan BulkheadError", "ok"])
  })

  const ways = {
    statement: (sql: SqlClient.SqlClient, text: string) => sql.unsafe(text),
    Stream: (sql: SqlClient.SqlClient, text: string) => Stream.runDrain(sql.unsafe(text).stream),
    transaction: (sql: SqlClient.SqlClient, text: string) => sql.withTransaction(sql.unsafe(text)),
    "reserved connection": (sql: SqlClient.SqlClient, text: string) =>
      Effect.scoped(Effect.flatMap(sql.reserve, (connection) => connection.executeRaw(text, [])))
  }
  const losses = [
    ...Object.entries(ways).map(([name, way]) => [`a ${name} whose connection was cut`, way, "cut"] as const),
    ["a statement whose cancellation was lost", ways.statement, "uncancelled"] as const,
    ["an interrupted statement on a multiplexed connection", ways.statement, "multiplex"] as const
  ]
  for (const [name, way, loss] of losses) {
    sqlTest(`${name} keeps its permit while the server runs on`, function*() {
      const proxy = yield* proxyTo(portOfServer())
      proxy.dropsCancels = true
      const { active, schema, sql } = yield* setUp(
        { bulkhead: { limit: 1 } },
        { port: proxy.port, multiplex: loss === "multiplex" }
      )
      const admin = yield* connectTo()
      const { unlock, wait } = yield* lockedBy(admin, schema)
      const running = runningFor(admin, schema, "advisory")
      const caller = yield* start(Effect.ignore(way(sql, `SELECT ${wait}`)))
      yield* eventually(Effect.map(running, (count) => count === 1))
      if (loss === "cut") proxy.cutAll()
      yield* loss === "cut" ? Fiber.join(caller) : Fiber.interrupt(caller)
      yield* Effect.sleep("100 millis")
      assert.deepStrictEqual([yield* running, yield* fateOf(sql`SELECT 1`)], [1, "NeverRan BulkheadError"])
      yield* unlock
      yield* eventually(Effect.map(active, (count) => count === 0))
      assert.strictEqual(yield* running, 0)
    }, WAITS)
  }
})

describeWithPostgres("COMMIT", () => {
  const cuts: ReadonlyArray<readonly [Fault, fate: string, written: number]> = [
    [{ at: "BEGIN", cut: "request" }, "ok", 1],
    [{ at: "BEGIN", cut: "answer" }, "ok", 1],
    ...["INSERT", "SAVEPOINT", "UPDATE", "RELEASE"].flatMap((at) =>
      (["request", "answer"] as const).map((cut) => [{ at, cut }, "RolledBack ConnectionError", 0] as const)
    ),
    [{ at: "COMMIT", cut: "request" }, "CommitUnknown SqlError", 0],
    [{ at: "COMMIT", cut: "answer" }, "CommitUnknown SqlError", 1]
  ]
  sqlTest("no order is written twice, at whichever step its connection is cut", function*() {
    const proxy = yield* proxyTo(portOfServer())
    const { orders, sql } = yield* setUp(
      { timeout: "1 minute", bulkhead: { limit: 2, queue: QUEUE }, retry: QUICK_RETRY, idempotent: true },
      { port: proxy.port, prepare: false }
    )
    for (const [id, [fault, fate, written]] of cuts.entries()) {
      proxy.fault = fault
      const order = Effect.andThen(
        sql`INSERT INTO orders VALUES (${id})`,
        sql.withTransaction(sql`UPDATE orders SET id = id WHERE id = ${id}`)
      )
      // The driver makes a defect of a RELEASE that fails.
      const seen = yield* fateOf(Effect.catchDefect(sql.withTransaction(order), Effect.fail))
      assert.deepStrictEqual([fault, seen, (yield* orders).filter((one) => one === id).length], [fault, fate, written])
      assert.isUndefined(proxy.fault)
    }
  })

  sqlTest("an unknown COMMIT has an error of its own, which no retry around it repeats", function*() {
    const proxy = yield* proxyTo(portOfServer())
    const { db, orders, sql } = yield* setUp({ retry: QUICK_RETRY, idempotent: true }, { port: proxy.port })
    const retry = yield* Retry.make({ ...QUICK_RETRY, idempotent: true })
    proxy.fault = { at: "COMMIT", cut: "answer" }
    const error = yield* sql`INSERT INTO orders VALUES (1)`.pipe(sql.withTransaction, db.protect, retry, Effect.flip)
    assert.instanceOf(error, SqlPolicy.CommitUnknownError)
    assert.deepStrictEqual([(error as SqlError.SqlError).isRetryable, yield* orders], [false, [1]])
  })

  /** A COMMIT of orders waits until `unlock`. */
  const slowCommits = Effect.fnUntraced(function*(options: Dependency.Options) {
    const made = yield* setUp({ bulkhead: { limit: 1 }, retry: QUICK_RETRY, idempotent: true, ...options })
    const { unlock, wait } = yield* lockedBy(yield* connectTo(), made.schema)
    yield* made.raw.unsafe(
      `CREATE FUNCTION slow() RETURNS trigger AS $$ BEGIN PERFORM ${wait}; RETURN NULL; END $$ LANGUAGE plpgsql`
    )
    yield* made
      .raw`CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slow()`
    return { ...made, unlock }
  })

  type Work = Effect.Effect<unknown, unknown>
  type Around = (order: Work, db: Effect.Success<ReturnType<typeof setUp>>["db"]) => Work
  const timeouts: ReadonlyArray<readonly [name: string, abandon: boolean, around: Around, fate: string]> = [
    ["its own timeout", false, (order) => order, "ok"],
    ["its own timeout, with abandon,", true, (order) => order, "CommitUnknown TimeoutError"],
    ["the timeout of a protect", false, (order, db) => db.protect(order), "ok"],
    ["a timeout and a deadline", false, (order, db) => db.with({ deadline: "2 seconds" })(order), "ok"],
    ["the timeout of a protect, with abandon,", true, (order, db) => db.protect(order), "TimeoutError"],
    [
      "the timeout of a protect whose work goes on",
      false,
      (order, db) => db.protect(Effect.andThen(order, Effect.never)),
      "TimeoutError"
    ]
  ]
  for (const [name, abandon, around, fate] of timeouts) {
    sqlTest(`a COMMIT that outlasts ${name} gives ${fate}`, function*() {
      const { active, db, orders, sql, unlock } = yield* slowCommits({ timeout: { duration: "2 seconds", abandon } })
      const afterwards = sql.afterCommit(Effect.orDie(Effect.asVoid(sql`SELECT 1`)))
      const order = sql.withTransaction(Effect.andThen(sql`INSERT INTO orders VALUES (1)`, afterwards))
      const caller = yield* start(fateOf(around(order, db)))
      yield* eventually(Effect.map(db.timeout.stats, ({ timedOut }) => timedOut > 0))
      assert.strictEqual(yield* active, 1)
      yield* unlock
      assert.strictEqual(yield* Fiber.join(caller), fate)
      yield* eventually(Effect.map(active, (count) => count === 0))
      assert.deepStrictEqual(yield* orders, [1])
    }, WAITS)
  }

  sqlTest("afterCommit can still call a dependency when the timeout has passed during COMMIT", function*() {
    const { db, sql, unlock } = yield* slowCommits({ timeout: "2 seconds" })
    const mail = yield* Bulkhead.make({ name: "mail", limit: 1 })
    let sent = 0
    const receipt = sql.afterCommit(Effect.orDie(mail(Effect.asVoid(Effect.sync(() => sent++)))))
    const order = sql.withTransaction(Effect.andThen(sql`INSERT INTO orders VALUES (1)`, receipt))
    const caller = yield* start(fateOf(db.protect(order)))
    yield* eventually(Effect.map(db.timeout.stats, ({ timedOut }) => timedOut > 0))
    yield* unlock
    assert.deepStrictEqual([yield* Fiber.join(caller), sent], ["ok", 1])
  }, WAITS)
})

describeWithPostgres("the database's own errors", () => {
  /** Two transactions that each do `first`, wait for the other once, and then do `second`. */
  const collide = Effect.fnUntraced(function*(sql: SqlClient.SqlClient, steps: (me: number) => [string, string]) {
    const met = [yield* Latch.make(), yield* Latch.make()]
    const run = (me: number) =>
      sql.withTransaction(
        Effect.all([sql.unsafe(steps(me)[0]), met[me].open, met[1 - me].await, sql.unsafe(steps(me)[1])])
      )
    return yield* Effect.forEach([0, 1], (me) => fateOf(run(me)), { concurrency: 2 })
  })

  sqlTest("a real deadlock and a real serialization failure are retried, and leave the breaker closed", function*() {
    const { orders, raw, sql } = yield* setUp({
      retry: { times: 10, baseDelay: "10 millis" },
      breaker: { minimumCalls: 2 }
    })
    const lock = (key: number) => `SELECT pg_advisory_xact_lock(${key})`
    const deadlock = (me: number): [string, string] => [lock(me), lock(1 - me)]
    assert.sameMembers(yield* collide(raw, deadlock), ["ok", "RolledBack DeadlockError"])
    assert.deepStrictEqual(yield* collide(sql, deadlock), ["ok", "ok"])
    const skew = (client: SqlClient.SqlClient) =>
      collide(client, () => ["SELECT * FROM orders", "INSERT INTO orders SELECT count(*) FROM orders"]).pipe(
        Effect.provideService(SqlClient.BeginTransaction, "BEGIN ISOLATION LEVEL SERIALIZABLE")
      )
    assert.sameMembers(yield* skew(raw), ["ok", "RolledBack SerializationError"])
    assert.deepStrictEqual(yield* skew(sql), ["ok", "ok"])
    assert.deepStrictEqual([yield* orders, yield* circuit], [[0, 1, 2], "Closed"])
  })

  sqlTest("ten duplicate keys are not retried, and leave the breaker closed", function*() {
    const { sql } = yield* setUp({ retry: QUICK_RETRY, idempotent: true, breaker: { minimumCalls: 2 } })
    yield* Effect.all([
      sql`CREATE UNIQUE INDEX ON orders (id)`,
      sql`CREATE SEQUENCE tries`,
      sql`INSERT INTO orders VALUES (1)`
    ])
    const fates = yield* Effect.replicateEffect(fateOf(sql`INSERT INTO orders VALUES (1 + 0 * nextval('tries'))`), 10)
    assert.deepStrictEqual(fates, Array(10).fill("RolledBack UniqueViolation"))
    assert.deepStrictEqual([yield* sql`SELECT last_value::int FROM tries`.values, yield* circuit], [[[10]], "Closed"])
  })

  sqlTest("each has the verdict that the manual gives, and none asks other callers to pause", function*() {
    const { raw, schema } = yield* database()
    const admin = yield* connectTo()
    yield* admin`CREATE ROLE crowded LOGIN CONNECTION LIMIT 0`
    const via = (options: PgClient.PgPoolConfig) => Effect.flatMap(connectTo(options), (sql) => sql`SELECT pg_sleep(5)`)
    const terminate =
      admin`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ${schema} AND wait_event = 'PgSleep'`
    yield* start(eventually(Effect.map(terminate, (rows) => rows.length > 0)))
    const bad = raw`SELECT ${"text"}::text::uuid`
    const cases: Record<string, readonly [Effect.Effect<unknown, unknown, any>, string]> = {
      "admin shutdown": [raw`SELECT pg_sleep(60)`, "failure"],
      "statement timeout": [via({ startupParameters: { statement_timeout: "20" } }), "failure"],
      "connection refused": [via({ port: yield* Effect.promise(freePort) }), "unsent"],
      "too many connections": [via({ username: "crowded", database: "postgres" }), "unsent"],
      "an unknown user": [via({ username: "stranger" }), "answer"],
      "a bad value": [bad, "answer"],
      "a value that cannot be sent": [raw`SELECT ${Symbol()}`, "answer"],
      "a statement in an aborted transaction": [
        raw.withTransaction(Effect.andThen(Effect.ignore(bad), raw`SELECT 1`)),
        "answer"
      ],
      "COMMIT of an aborted transaction": [raw.withTransaction(Effect.ignore(bad)), "answer"]
    }
    for (const [name, [work, verdict]] of Object.entries(cases)) {
      const error = yield* Effect.flip(work as Effect.Effect<unknown, unknown>)
      assert.deepStrictEqual([name, builtInVerdict(error), retryAfterOf(error)], [name, verdict, 0])
    }
  })

  sqlTest("a timeout while the pool has no connection says that the statement never ran", function*() {
    const raw = yield* connectTo({ maxConnections: 1 })
    const { sql } = yield* protect(raw, { timeout: "20 millis" })
    yield* raw.reserve
    const ways = [
      sql`SELECT 1`,
      Stream.runDrain(sql`SELECT 1`.stream),
      sql.withTransaction(Effect.void),
      Effect.scoped(sql.reserve)
    ]
    assert.deepStrictEqual(
      yield* Effect.forEach(ways, (way) => fateOf<unknown, unknown, never>(way)),
      Array(4).fill("NeverRan TimeoutError")
    )
  })
})

describeWithPostgres("the driver's own service", () => {
  sqlTest("PgClient shares the limit, and keeps its methods", function*() {
    class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 } }) {}
    const Live = SqlPolicy.layer(Db, PgClient.PgClient).pipe(Layer.provide([Db.layer, PgClient.layerFrom(connectTo())]))
    yield* Effect.provide(
      Effect.gen(function*() {
        const [pg, sql] = [yield* PgClient.PgClient, yield* SqlClient.SqlClient]
        const ways: Array<Effect.Effect<unknown, unknown>> = [
          pg`SELECT ${pg.json({})}`,
          pg.queryTextValues("SELECT 1"),
          pg.notify("orders", "1")
        ]
        const fates = Effect.forEach(ways, fateOf)
        const refused = "NeverRan BulkheadError"
        assert.deepStrictEqual(yield* fates, ["ok", "ok", "ok"])
        assert.deepStrictEqual(yield* sql.withTransaction(fates), ["ok", "ok", refused])
        const begun = yield* Deferred.make<void>()
        const holder = yield* start(
          sql.withTransaction(Effect.andThen(Deferred.succeed(begun, undefined), Effect.never))
        )
        yield* Deferred.await(begun)
        assert.deepStrictEqual(yield* fates, [refused, refused, refused])
        yield* Fiber.interrupt(holder)
      }),
      Live
    )
  })
})
