import { assert, describe } from "@effect/vitest"
import { Deferred, Effect, Exit, Fiber, Layer, Queue, Schema, Scope, Stream, String, Tracer } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Execution, Retry, Work } from "effect-bulkhead"
import { ServerPolicy } from "effect-bulkhead/http"
import { SqlPolicy } from "effect-bulkhead/sql"
import { Jobs } from "effect-bulkhead/workers"
import { HttpServerRequest, HttpServerResponse } from "effect/http"
import { Reactivity } from "effect/reactivity"
import { Migrator, SqlClient, type SqlError, SqlResolver, SqlSchema } from "effect/sql"
import { describeExit, resultOf, start } from "../support.ts"
import { limitOf, make as makeJobs } from "../workers/jobsSupport.ts"
import {
  circuit,
  database,
  embedded,
  eventually,
  fateOf,
  protect,
  QUICK_RETRY,
  raise,
  setUp,
  sqlTest,
  usePostgres
} from "./support.ts"

// These run on PostgreSQL where it is installed, and on PGlite elsewhere.
usePostgres()

const ONE = { bulkhead: { limit: 1 } }
const QUEUE = { size: 100, maxWait: "1 minute" } as const
const TOUCHY = { minimumCalls: 2 }
const REFUSED = "NeverRan BulkheadError"

type Work = Effect.Effect<unknown, unknown>

const waysIn = (sql: SqlClient.SqlClient): Record<string, Work> => {
  const one = sql`SELECT 1 AS n`
  const Row = Schema.Struct({ n: Schema.Number })
  const resolver = SqlResolver.ordered({ Request: Schema.Number, Result: Row, execute: () => one })
  return {
    statement: one,
    values: one.values,
    valuesUnprepared: one.valuesUnprepared,
    raw: one.raw,
    unprepared: one.unprepared,
    withoutTransform: one.withoutTransform,
    stream: Stream.runCollect(one.stream),
    unsafe: sql.unsafe("SELECT 1"),
    safe: sql.safe`SELECT 1`,
    withoutTransforms: sql.withoutTransforms()`SELECT 1`,
    batch: sql.batch([one, one]),
    withTransaction: sql.withTransaction(one),
    reactive: Stream.runHead(sql.reactive(["orders"], one)),
    reactiveMailbox: Effect.scoped(Effect.flatMap(sql.reactiveMailbox(["orders"], one), Queue.take)),
    SqlSchema: SqlSchema.findAll({ Request: Schema.Void, Result: Row, execute: () => one })(undefined),
    SqlResolver: SqlResolver.request(1, resolver)
  }
}

const fatesOf = (ways: Record<string, Work>) =>
  Effect.forEach(Object.entries(ways), ([name, way]) => Effect.map(fateOf(way), (fate) => `${name}: ${fate}`))

const all = (ways: Record<string, Work>, fate: string) => Object.keys(ways).map((name) => `${name}: ${fate}`)

describe("permits", () => {
  sqlTest("every way in needs a permit, gives it back, and needs none in a transaction", function*() {
    const { active, sql } = yield* setUp(ONE)
    const ways = waysIn(sql)
    const scope = yield* Scope.make()
    yield* Scope.provide(sql.reserve, scope)
    assert.deepStrictEqual(yield* fatesOf(ways), all(ways, REFUSED))
    assert.strictEqual(yield* fateOf(sql.reserve), REFUSED)
    yield* Scope.close(scope, Exit.void)
    assert.deepStrictEqual(yield* fatesOf(ways), all(ways, "ok"))
    assert.deepStrictEqual(yield* sql.withTransaction(fatesOf(ways)), all(ways, "ok"))
    assert.strictEqual(yield* active, 0)
  })

  sqlTest("rows, fragments and spans are those of the bare client", function*() {
    const { raw, sql } = yield* setUp(ONE, { transformResultNames: String.snakeToCamel })
    const read = Effect.fnUntraced(function*(sql: SqlClient.SqlClient) {
      const spans: Array<Tracer.Span> = []
      const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
      const query = sql`SELECT 1 AS ${sql("order_id")} WHERE ${sql.and([sql`1 IN ${sql.in([1, 2])}`])}`
      const rows = yield* Effect.all([
        query,
        query.withoutTransform,
        sql.withoutTransforms()`SELECT 1 AS order_id`,
        sql.withTransaction(Stream.runCollect(query.stream)),
        sql.batch([query, query])
      ]).pipe(Effect.withTracer(tracer))
      return { rows, spans: spans.map(({ attributes, name }) => [name, attributes.get("db.query.text")]) }
    })
    const seen = yield* read(sql)
    assert.deepStrictEqual(seen.rows.slice(0, 2), [[{ orderId: 1 }], [{ order_id: 1 }]])
    assert.deepStrictEqual(seen, yield* read(raw))
  })

  sqlTest("a transaction holds one permit, which its statements, savepoints and afterCommit share", function*() {
    const { active, orders, sql } = yield* setUp(ONE)
    const insert = (id: number) => sql`INSERT INTO orders VALUES (${id})`
    yield* sql.withTransaction(Effect.gen(function*() {
      yield* Effect.forEach([1, 2, 3], insert, { concurrency: "unbounded" })
      yield* sql.withTransaction(sql.withTransaction(insert(4)))
      yield* Effect.ignore(sql.withTransaction(Effect.andThen(insert(5), raise(sql, "23505"))))
      yield* sql.afterCommit(Effect.asVoid(Effect.orDie(insert(6))))
      assert.strictEqual(yield* active, 1)
    }))
    assert.deepStrictEqual(yield* orders, [1, 2, 3, 4, 6])
    assert.strictEqual(yield* active, 0)
  })

  sqlTest("a fiber that outlives its transaction holds nothing, and cannot use that connection", function*() {
    const { active, db, orders, sql } = yield* setUp(ONE)
    const later = yield* Deferred.make<void>()
    const fiber = yield* sql.withTransaction(Effect.forkDetach(Effect.andThen(
      Deferred.await(later),
      Effect.all([Effect.flip(sql`INSERT INTO orders VALUES (1)`), db.protect(active)])
    )))
    assert.strictEqual(yield* active, 0)
    yield* Deferred.succeed(later, undefined)
    const [error, inItsOwnCall] = yield* Fiber.join(fiber)
    assert.include(error.message, "already ended")
    assert.deepStrictEqual([inItsOwnCall, yield* orders], [1, []])
  })

  sqlTest("a statement in a Stream's reader that could never get a permit is refused at once", function*() {
    const { active, sql } = yield* setUp({ bulkhead: { limit: 1, queue: QUEUE } })
    const error = yield* Effect.flip(Stream.runForEach(sql`SELECT 1`.stream, () => sql`SELECT 2`))
    assert.deepNestedInclude(error, { "reason.cause.reason._tag": "Deadlock" })
    assert.strictEqual(yield* active, 0)
  })

  sqlTest("protect around or inside a transaction takes no second permit", function*() {
    const { db, orders, sql } = yield* setUp({ bulkhead: { limit: 4, queue: QUEUE } })
    const order = (id: number) => db.protect(sql.withTransaction(db.protect(sql`INSERT INTO orders VALUES (${id})`)))
    const ids = [1, 2, 3, 4, 5, 6, 7, 8]
    yield* Effect.forEach(ids, order, { concurrency: "unbounded" })
    assert.deepStrictEqual(yield* orders, ids)
  })

  sqlTest("protect lends its permit to every way in, and so does a client that is protected twice", function*() {
    const { active, db, sql } = yield* setUp(ONE)
    const ways = { ...waysIn(sql), reserve: Effect.scoped(sql.reserve) }
    assert.deepStrictEqual(yield* db.protect(fatesOf(ways)), all(ways, "ok"))
    assert.strictEqual(yield* active, 0)
    const twice = (yield* protect(sql, ONE)).sql
    assert.lengthOf(yield* db.protect(twice`SELECT 1`), 1)
  })

  sqlTest("Execution.with picks the partition of a statement and of a transaction", function*() {
    const { sql } = yield* setUp({ bulkhead: { limit: 3, partitions: { reports: { max: 1 }, checkout: {} } } })
    const as = (partition: string) => Execution.with({ partition })
    yield* Effect.scoped(Effect.gen(function*() {
      yield* as("reports")(sql.reserve)
      assert.strictEqual(yield* fateOf(as("reports")(sql`SELECT 1`)), REFUSED)
      assert.strictEqual(yield* fateOf(Effect.void.pipe(sql.withTransaction, as("reports"))), REFUSED)
    }))
  })

  sqlTest("in observe mode nothing is refused", function*() {
    const { db, sql } = yield* setUp({ bulkhead: { limit: 0 }, mode: "observe" })
    const ways = { ...waysIn(sql), reserve: Effect.scoped(sql.reserve) }
    assert.deepStrictEqual(yield* fatesOf(ways), all(ways, "ok"))
    assert.deepStrictEqual(yield* db.protect(sql.withTransaction(fatesOf(waysIn(sql)))), all(waysIn(sql), "ok"))
  })

  sqlTest("a drain refuses new work, and lets an open transaction finish", function*() {
    const { db, orders, sql } = yield* setUp({ bulkhead: { limit: 2 } })
    const [begun, goOn] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
    const order = yield* start(sql.withTransaction(Effect.all([
      Deferred.succeed(begun, undefined),
      Deferred.await(goOn),
      db.protect(sql`INSERT INTO orders VALUES (1)`),
      sql.afterCommit(Effect.asVoid(Effect.orDie(sql`INSERT INTO orders VALUES (2)`)))
    ])))
    yield* Deferred.await(begun)
    const drain = yield* start(db.drain)
    assert.strictEqual(yield* fateOf(sql`SELECT 1`), REFUSED)
    yield* Deferred.succeed(goOn, undefined)
    yield* Effect.all([Fiber.join(order), Fiber.join(drain)])
    assert.deepStrictEqual(yield* orders, [1, 2])
  })

  sqlTest("the layer serves the Migrator", function*() {
    class Db extends Dependency.Service<Db>()("db", { ...ONE, retry: {} }) {}
    const { orders, raw } = yield* database()
    const loader = Migrator.fromRecord({
      "1_order": SqlClient.SqlClient.use((sql) => sql`INSERT INTO orders VALUES (1)`)
    })
    const Live = SqlPolicy.layer(Db).pipe(Layer.provide([Db.layer, Layer.succeed(SqlClient.SqlClient, raw)]))
    yield* Effect.provide(Effect.repeat(Migrator.make({})({ loader }), { times: 1 }), Live)
    assert.deepStrictEqual(yield* orders, [1])
    assert.throws(() => SqlPolicy.layer(Effect.void as never), /expected a class made by Dependency.Service/)
  })
})

/** How often a transaction runs `step` if the database then always rolls it back. */
const runsOf = Effect.fnUntraced(
  function*(sql: SqlClient.SqlClient, step: Work, state = "40001", around: (work: Work) => Work = (work) => work) {
    let runs = 0
    const body = Effect.all([Effect.sync(() => runs++), sql`INSERT INTO orders VALUES (1)`, step, raise(sql, state)])
    yield* Effect.flip(around(sql.withTransaction(body)))
    return runs
  }
)

describe("repeats", () => {
  sqlTest("only a transaction that was rolled back for a conflict is repeated, even if idempotent", function*() {
    const { orders, sql } = yield* setUp({ retry: QUICK_RETRY, idempotent: true, hedge: { delay: "1 millis" } })
    const runs = yield* Effect.forEach(
      ["40001", "40P01", "23505", "57014", "XX000"],
      (state) => runsOf(sql, Effect.sleep(5), state)
    )
    assert.deepStrictEqual(runs, [4, 4, 1, 1, 1])
    assert.deepStrictEqual(yield* orders, [])
  })

  sqlTest("a body that did something that a rollback cannot undo is not repeated", function*() {
    const { db, sql } = yield* setUp({ retry: QUICK_RETRY, timeout: "1 minute" })
    const other = yield* Bulkhead.make({ name: "payments", limit: 1 })
    const charge = () => Promise.resolve()
    const effects: Array<Work> = [
      Work.promise(charge),
      other(Effect.void),
      Effect.promise(charge),
      sql.withTransaction(Effect.tryPromise(charge)),
      Effect.flatMap(Effect.forkChild(Effect.tryPromise(charge)), Fiber.join),
      Effect.withSpan(Effect.void, "POST", { kind: "client" }),
      Effect.callback<void>((resume) => void setImmediate(() => resume(Effect.void))),
      Stream.runForEach(sql`SELECT 1`.stream, () => Effect.callback<void>((resume) => resume(Effect.void)))
    ]
    assert.deepStrictEqual(yield* Effect.forEach(effects, (step) => runsOf(sql, step)), effects.map(() => 1))
    const harmless: Array<Work> = [
      Effect.withSpan(Effect.sleep(1), "think"),
      sql.withTransaction(sql`SELECT 1`),
      Effect.all([sql`SELECT 1`, sql`SELECT 2`], { concurrency: 2 }),
      Effect.timeout(sql`SELECT 1`, "1 minute"),
      db.with({ idempotent: true })(sql`SELECT 1`),
      Stream.runDrain(sql`SELECT generate_series(1, 5000)`.stream),
      Stream.runHead(sql`SELECT generate_series(1, 5000)`.stream),
      sql.batch([sql`SELECT 1`, sql`SELECT 2`])
    ]
    assert.deepStrictEqual(yield* Effect.forEach(harmless, (step) => runsOf(sql, step)), harmless.map(() => 4))
  })

  sqlTest("a statement that fails in a transaction gives its own error, and is never retried alone", function*() {
    const { db, sql } = yield* setUp({ retry: QUICK_RETRY, idempotent: true })
    const seen: Array<string> = []
    const statement = Effect.tapError(raise(sql, "40001"), ({ reason }) => Effect.sync(() => seen.push(reason._tag)))
    const renamed = Effect.mapError(db.protect(statement), () => "OrderNotSaved")
    assert.strictEqual(yield* fateOf(sql.withTransaction(renamed)), "OrderNotSaved")
    assert.deepStrictEqual(seen, Array(4).fill("SerializationError"))
  })

  sqlTest("protect does not repeat SQL that has taken effect inside it", function*() {
    const { db, orders, sql } = yield* setUp({ retry: QUICK_RETRY })
    const insert = (id: number) => sql`INSERT INTO orders VALUES (${id})`
    const writes: Array<Work> = [
      insert(1),
      sql.withTransaction(insert(2)),
      Stream.runDrain(insert(3).stream),
      Effect.scoped(Effect.flatMap(sql.reserve, (connection) => connection.executeRaw(...insert(4).compile())))
    ]
    for (const write of writes) yield* Effect.flip(db.protect(Effect.andThen(write, raise(sql, "40001"))))
    assert.deepStrictEqual(yield* orders, [1, 2, 3, 4])
    assert.strictEqual(yield* runsOf(sql, Effect.void, "40001", db.protect), 4)
  })

  sqlTest("an idempotent protect around a transaction neither hedges it nor repeats it after a failure", function*() {
    const hedge = { delay: "1 millis", budget: false } as const
    const { db, orders, sql } = yield* setUp({ retry: QUICK_RETRY, idempotent: true, hedge })
    const conflict = sql.withTransaction(Effect.andThen(Effect.sleep(20), raise(sql, "40001")))
    assert.strictEqual(yield* fateOf(db.protect(conflict)), "RolledBack SerializationError")
    assert.strictEqual(yield* runsOf(sql, Effect.sleep(20), "XX000", db.protect), 1)
    yield* db.protect(sql.withTransaction(Effect.andThen(Effect.sleep(20), sql`INSERT INTO orders VALUES (1)`)))
    assert.deepStrictEqual(yield* orders, [1])
  })

  sqlTest("a repeated transaction commits once, and runs afterCommit and invalidations once", function*() {
    const { orders, sql } = yield* setUp({ retry: QUICK_RETRY })
    let told = 0
    ;(yield* Reactivity.Reactivity).registerUnsafe(["orders"], () => told++)
    const attempt = yield* sql.withTransaction(Effect.gen(function*() {
      yield* Reactivity.mutation(sql`INSERT INTO orders VALUES (1)`, ["orders"])
      yield* sql.afterCommit(Effect.asVoid(Effect.sync(() => told++)))
      if ((yield* Execution.attempt) < 2) yield* raise(sql, "40001")
      return yield* Execution.attempt
    }))
    assert.deepStrictEqual([attempt, told, yield* orders], [2, 2, [1]])
  })

  sqlTest("on PGlite, whose statements are promises, a transaction repeats and half a batch does not", function*() {
    const { sql } = yield* protect(yield* embedded(), { ...ONE, retry: QUICK_RETRY })
    yield* sql`CREATE TABLE orders (id int)`
    assert.strictEqual(yield* runsOf(sql, sql.withTransaction(sql`SELECT 1`)), 4)
    const batch = sql.batch([sql`INSERT INTO orders VALUES (1)`, raise(sql, "40001")])
    assert.strictEqual(yield* fateOf(batch), "MayHaveRun SerializationError")
    assert.lengthOf(yield* sql`SELECT * FROM orders`, 1)
  })
})

describe("errors", () => {
  sqlTest("a body's own errors pass unchanged, and are neither retried nor held against the database", function*() {
    const { sql } = yield* setUp({ retry: QUICK_RETRY, idempotent: true, breaker: TOUCHY })
    let runs = 0
    const failures: Array<Work> = [Effect.fail("OutOfStock"), Effect.timeout(Effect.never, 0), Effect.die("bug")]
    for (const failure of failures) {
      const exit = yield* Effect.exit(sql.withTransaction(Effect.suspend(() => (runs++, failure))))
      assert.strictEqual(describeExit(exit), yield* resultOf(failure))
    }
    assert.deepStrictEqual([runs, yield* circuit], [3, "Closed"])
  })

  sqlTest(
    "with protect around a transaction, the breaker counts the database's errors and not the body's",
    function*() {
      for (const others of [{}, { bulkhead: { limit: 1 }, retry: QUICK_RETRY, timeout: "1 minute" }] as const) {
        yield* Effect.scoped(Effect.gen(function*() {
          const { db, sql } = yield* setUp({ ...others, breaker: {} })
          const fail = (body: Effect.Effect<unknown, unknown>) =>
            Effect.replicateEffect(Effect.exit(db.with({ timeout: "1 minute" })(sql.withTransaction(body))), 25)
          for (const body of [Effect.fail("OutOfStock"), Effect.die("bug"), Effect.timeout(Effect.never, 0)]) {
            yield* fail(body)
            assert.strictEqual((yield* db.breaker.stats).failures, 0)
          }
          yield* fail(Effect.mapError(raise(sql, "53100"), () => "OutOfStock"))
          assert.isAbove((yield* db.breaker.stats).failures, 0)
        }))
      }
    }
  )

  sqlTest("a transaction that times out in its body is rolled back, and says so", function*() {
    const { orders, sql } = yield* setUp({ timeout: "300 millis", retry: QUICK_RETRY, idempotent: true })
    const body = Effect.andThen(sql`INSERT INTO orders VALUES (1)`, Effect.never)
    assert.strictEqual(yield* fateOf(sql.withTransaction(body)), "RolledBack TimeoutError")
    assert.deepStrictEqual(yield* orders, [])
  })

  sqlTest("a call in a transaction keeps its own timeout", function*() {
    const { db, sql } = yield* setUp(ONE)
    const call = db.with({ timeout: "1 millis" })(Effect.never)
    assert.strictEqual(yield* fateOf(sql.withTransaction(call)), "TimeoutError")
  })

  sqlTest("a job that is refused a transaction, or something in one, is put back and spends no attempt", function*() {
    const { db, orders, sql } = yield* setUp({ bulkhead: { limit: 0 } })
    const mail = yield* limitOf(0, "mail")
    const refusers: Array<string> = []
    const job = sql.withTransaction(Effect.andThen(sql`INSERT INTO orders VALUES (1)`, mail(Effect.void))).pipe(
      Effect.tapError((error) => {
        refusers.push(error._tag)
        return Effect.forkDetach((error._tag === "SqlError" ? db.bulkhead : mail).resize(1))
      })
    )
    const store = yield* Layer.build(Jobs.layerMemory)
    const jobs = yield* Effect.provide(makeJobs(yield* limitOf(1), () => job, { maxAttempts: 1 }), store)
    yield* jobs.offer(1)
    yield* eventually(Effect.sync(() => /Succeeded|Failed/.test(jobs.log.join())))
    assert.deepStrictEqual([refusers, yield* orders], [["SqlError", "BulkheadError"], [1]])
  })

  sqlTest("a refusal is a refusal to the policies and the server around it", function*() {
    const { db, sql } = yield* setUp(ONE)
    yield* start(db.protect(Effect.never))
    const breaker = yield* CircuitBreaker.make({ name: "outer", ...TOUCHY })
    const retry = yield* Retry.make({ ...QUICK_RETRY, idempotent: true })
    let runs = 0
    const refused: Effect.Effect<unknown, SqlError.SqlError> = Effect.suspend(() => (runs++, sql`SELECT 1`))
    assert.deepStrictEqual(yield* Effect.replicateEffect(fateOf(retry(breaker(refused))), 4), Array(4).fill(REFUSED))
    assert.strictEqual(runs, 4)
    assert.instanceOf(SqlPolicy.unwrap(yield* Effect.flip(refused)), Bulkhead.BulkheadError)

    const route = Effect.as(refused, HttpServerResponse.empty())
    const response = yield* ServerPolicy.protect(breaker)(route).pipe(
      Effect.provideService(
        HttpServerRequest.HttpServerRequest,
        HttpServerRequest.fromWeb(new Request("http://127.0.0.1/"))
      )
    )
    assert.deepStrictEqual([response.status, response.headers["retry-after"]], [503, "1"])
  })
})
