import { PgClient } from "@effect/sql-pg"
import { Config, Effect, Layer } from "effect"
import { Dependency, Execution } from "effect-bulkhead"
import { SqlPolicy } from "effect-bulkhead/sql"
import { SqlClient } from "effect/sql"

// #region layer
class Db extends Dependency.Service<Db>()("db", {
  timeout: "5 seconds",
  bulkhead: { limit: 10, queue: { size: 100, maxWait: "1 second" }, partitions: { reports: { max: 3 }, checkout: {} } },
  breaker: {},
  retry: {}
}) {}

const Pool = PgClient.layerConfig({ url: Config.Redacted("DATABASE_URL"), maxConnections: Config.succeed(10) })
export const SqlLive = SqlPolicy.layer(Db).pipe(Layer.provideMerge(Db.layer), Layer.provide(Pool))

const placeOrder = (id: string) =>
  SqlClient.SqlClient.use((sql) =>
    sql`INSERT INTO orders (id) VALUES (${id}) ON CONFLICT (id) DO NOTHING`.pipe(
      sql.withTransaction,
      Execution.with({ partition: "checkout" })
    )
  )
// #endregion

// #region outcome
export const checkout = placeOrder("A-17").pipe(
  Effect.as("placed"),
  Effect.catchTag(
    "SqlError",
    (error) => Effect.succeed(SqlPolicy.outcomeOf(error) === "CommitUnknown" ? "unsure" : "not placed")
  )
)
// #endregion
