import { PgClient } from "@effect/sql-pg"
import { PgliteClient } from "@effect/sql-pglite"
import { afterAll, beforeAll, describe, it } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Scope } from "effect"
import { Dependency, Status } from "effect-bulkhead"
import { SqlPolicy } from "effect-bulkhead/sql"
import { Reactivity } from "effect/reactivity"
import { type SqlClient, SqlError } from "effect/sql"
import { observed } from "../support.ts"
import { hasPostgres, HOW_TO_INSTALL, type PostgresServer, startPostgres } from "./postgresServer.ts"

let server: PostgresServer | undefined
let lite: PgliteClient.PgliteClient | undefined
let fileScope = Scope.makeUnsafe()
let schemas = 0

export const portOfServer = () => server!.port

/** Gives a file's tests a server, if PostgreSQL is installed. */
export const usePostgres = (): void => {
  afterAll(async () => {
    await Effect.runPromise(Scope.close(fileScope, Exit.void))
    lite = undefined
    fileScope = Scope.makeUnsafe()
  })
  if (!hasPostgres) return
  beforeAll(async () => void (server = await startPostgres()))
  afterAll(() => server?.stop())
}

/** For tests that need several connections. Without PostgreSQL they fail under CI=true, and are skipped elsewhere. */
export const describeWithPostgres = (name: string, tests: () => void): void => {
  if (hasPostgres || process.env.CI === "true") return void describe(name, tests)
  process.stderr.write(`Skipped "${name}": ${HOW_TO_INSTALL}\n`)
  describe.skip(name, tests)
}

export const connectTo = (options: PgClient.PgPoolConfig = {}) =>
  Effect.suspend(() =>
    server === undefined
      ? Effect.die(HOW_TO_INSTALL)
      : PgClient.make({ host: "127.0.0.1", port: server.port, username: "postgres", maxConnections: 20, ...options })
  )

/** An empty PGlite. It takes seconds to start, so a file's tests share one. */
export const embedded = Effect.fnUntraced(function*(options?: PgliteClient.PgliteClientConfig.Base) {
  const { pglite } = lite ??= yield* Scope.provide(PgliteClient.make(), fileScope)
  const sql = yield* PgliteClient.make({ ...options, liveClient: pglite })
  yield* sql`DROP TABLE IF EXISTS orders`
  return sql
})

/** An unprotected client with a schema of its own, which has an empty table of orders. */
export const database = Effect.fnUntraced(function*(options: PgClient.PgPoolConfig = {}) {
  const schema = `test_${++schemas}`
  const raw: SqlClient.SqlClient = hasPostgres
    ? yield* connectTo({ applicationName: schema, startupParameters: { search_path: schema }, ...options })
    : yield* embedded({ transformResultNames: options.transformResultNames })
  if (hasPostgres) yield* raw`CREATE SCHEMA ${raw(schema)}`
  yield* raw`CREATE TABLE orders (id int)`
  const orders = Effect.map(raw<{ id: number }>`SELECT id FROM orders ORDER BY id`, (rows) => rows.map(({ id }) => id))
  return { raw, schema, orders }
})

/** `raw` under a new dependency named "db". `Db` has that dependency's policies, and needs no service. */
export const protect = Effect.fnUntraced(function*<C extends SqlClient.SqlClient>(raw: C, options: Dependency.Options) {
  class Db extends Dependency.Service<Db>()("db", options as { bulkhead: { limit: number }; breaker: {} }) {}
  const context = yield* Layer.build(Db.layer)
  const sql = yield* Effect.provide(SqlPolicy.protect(Db)(raw), context)
  const db = Context.get(context, Db)
  const active = Effect.map(db.bulkhead?.stats ?? Effect.die("no bulkhead"), ({ active }) => active)
  return { sql, db, active }
})

export const setUp = Effect.fnUntraced(function*(options: Dependency.Options, client?: PgClient.PgPoolConfig) {
  const made = yield* database(client)
  return { ...made, ...yield* protect(made.raw, options) }
})

export const circuit = Effect.map(
  Status.snapshot,
  ({ compartments }) => compartments.find(({ name }) => name === "db")?.breaker?.state
)

/** On the real clock, which the database goes by. */
export const sqlTest = (
  name: string,
  body: () => Generator<Effect.Effect<unknown, unknown, Scope.Scope | Reactivity.Reactivity>, void, never>,
  options?: { readonly concurrent: boolean }
): void =>
  it.live(name, () => observed(() => Effect.provide(Effect.scoped(Effect.gen(body)), Reactivity.layer)), options)

/** "ok", or what became of the work and why, such as "NeverRan BulkheadError". */
export const fateOf = <A, E, R>(work: Effect.Effect<A, E, R>) =>
  Effect.match(work, {
    onSuccess: () => "ok",
    onFailure: (error) =>
      SqlError.isSqlError(error)
        ? `${SqlPolicy.outcomeOf(error)} ${(error.reason.cause as { _tag?: string })?._tag ?? error.reason._tag}`
        : String((error as { _tag?: string })._tag ?? error)
  })

export const eventually = <E, R>(check: Effect.Effect<boolean, E, R>) =>
  Effect.repeat(Effect.delay(check, "5 millis"), { until: (isSo) => isSo })

/** A statement that the database fails with a SQLSTATE. */
export const raise = (sql: SqlClient.SqlClient, state: string) =>
  sql.unsafe(`DO $$ BEGIN RAISE EXCEPTION 'on purpose' USING ERRCODE = '${state}'; END $$`)

export const QUICK_RETRY = { times: 3, baseDelay: "1 millis", budget: false } as const
