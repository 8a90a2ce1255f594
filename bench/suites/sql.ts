// What SqlPolicy adds to @effect/sql-pg, on a PostgreSQL on loopback. Each contender starts its own.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Stream } from "effect"
import { Dependency } from "effect-bulkhead"
import { SqlPolicy } from "effect-bulkhead/sql"
import { Reactivity } from "effect/reactivity"
import type { SqlClient, SqlError } from "effect/sql"
import { startPostgres } from "../../test/sql/postgresServer.ts"
import { effectTrial, type Load } from "../harness/callers.ts"
import type { Case, Trial } from "../harness/suite.ts"

class Db extends Dependency.Service<Db>()("db", {
  timeout: "10 seconds",
  bulkhead: { limit: 10, queue: { size: 100, maxWait: "1 minute" } },
  breaker: {},
  retry: {}
}) {}

type Work = (sql: SqlClient.SqlClient) => Effect.Effect<unknown, unknown>

const trial = (load: Load, work: Work, isProtected: boolean) => async (): Promise<Trial> => {
  const { port, stop } = await startPostgres()
  const setup = PgClient.make({ host: "127.0.0.1", port, username: "postgres" }).pipe(
    Effect.flatMap((sql) => isProtected ? SqlPolicy.protect(Db)(sql) : Effect.succeed(sql)),
    Effect.map((sql) => () => work(sql))
  )
  return {
    ...await effectTrial<SqlError.SqlError, Db | Reactivity.Reactivity>(
      load,
      setup,
      Layer.merge(Db.layer, Reactivity.layer)
    )(),
    close: stop
  }
}

const compare = (name: string, load: Load, work: Work): Case => ({
  name: `${name}, ${load.callers} ${load.callers === 1 ? "caller" : "callers"}`,
  unit: "ns/call",
  contenders: { "bare client": trial(load, work, false), "effect-bulkhead, four policies": trial(load, work, true) }
})

const select: Work = (sql) => sql`SELECT ${1}::int`

export const cases: ReadonlyArray<Case> = [
  compare("Statement", { calls: 3000, callers: 1 }, select),
  compare("Statement", { calls: 3200, callers: 32 }, select),
  compare(
    "Transaction of two statements",
    { calls: 1000, callers: 1 },
    (sql) => sql.withTransaction(Effect.andThen(select(sql), select(sql)))
  ),
  compare(
    "Stream of 1,000 rows",
    { calls: 300, callers: 1 },
    (sql) => Stream.runDrain(sql`SELECT generate_series(1, 1000)`.stream)
  )
]
