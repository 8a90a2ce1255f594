import { PgClient } from "@effect/sql-pg"
import { type Context, Layer, type Scope } from "effect"
import { Dependency } from "effect-bulkhead"
import { SqlPolicy } from "effect-bulkhead/sql"
import type { SqlClient } from "effect/sql"
import { exactly } from "../types/exactly.ts"

class Db extends Dependency.Service<Db>()("db", { timeout: "1 second", bulkhead: { limit: 1 } }) {}

type Sql = SqlClient.SqlClient
type Pg = PgClient.PgClient

declare const pg: Pg & Sql

exactly<Context.Context<Sql>, never, Sql | Db | Scope.Scope>()(Layer.build(SqlPolicy.layer(Db)))
exactly<Context.Context<Sql | Pg>, never, Sql | Pg | Db | Scope.Scope>()(
  Layer.build(SqlPolicy.layer(Db, PgClient.PgClient))
)
exactly<Pg & Sql, never, Db>()(SqlPolicy.protect(Db)(pg))

// @ts-expect-error A dependency is not a client.
SqlPolicy.layer(Db, Db)
