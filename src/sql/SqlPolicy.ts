/**
 * Puts a `SqlClient` under a dependency, and keeps its type. A statement, a streamed query, a reserved connection or a
 * whole transaction takes one permit, until its connection is free.
 *
 * `timeout` bounds each attempt at a statement or a transaction, the wait for each chunk of a `.stream`, and the wait
 * for the connection of `reserve`. SQL inside `Db.protect` or `Db.with` shares that call's permit, one statement at a
 * time. Inside a transaction, those two share its permit and can only shorten its timeout. SQL in a Stream's reader
 * takes a second permit, and PostgreSQL's `listen` takes none.
 *
 * A timeout cancels a PostgreSQL query. If the cancellation is lost or the connection is cut, the permit lasts until
 * `pg_stat_activity` shows that the query has ended, or the server cannot be asked.
 *
 * A timeout does not stop a COMMIT: the caller waits, and succeeds if it does. That holds for a `Db.with` or other
 * policy around the transaction too. With `abandon: true` the caller gets `"CommitUnknown"` at once. A bare
 * `TimeoutError` can still hide a committed transaction: one from `Effect.timeout`, or from a policy that has
 * `abandon`, or whose work forks the transaction or goes on after it.
 *
 * @module
 */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { unwrapped } from "../internal/extension/remote.ts"
import type * as Policy from "../Policy.ts"
import type { Rejection } from "../Rejection.ts"
import { protectClient } from "./internal/client.ts"
import * as errors from "./internal/errors.ts"

/** The class of a dependency, as `Dependency.Service` makes it. */
export interface Source<Self> extends Context.Key<Self, { readonly protect: Policy.Any }> {
  readonly compartment: string
}

/**
 * What became of a statement or a transaction that failed.
 *
 * - `"NeverRan"`: it was refused, or got no connection.
 * - `"RolledBack"`: it started, and left nothing in the database.
 * - `"MayHaveRun"`: a statement outside a transaction timed out, or lost its connection.
 * - `"CommitUnknown"`: a transaction's COMMIT got no answer. It may have been committed.
 */
export type Outcome = "NeverRan" | "RolledBack" | "MayHaveRun" | "CommitUnknown"

/** What became of the statement or transaction that failed with `error`. */
export const outcomeOf: (error: SqlError) => Outcome = errors.outcomeOf

/**
 * The rejection or `TimeoutError` that a protected client's `SqlError` stands for, or else the error itself. Policies,
 * jobs and routes look through those errors by themselves.
 *
 * @example
 * report.pipe(Effect.mapError(SqlPolicy.unwrap), Fallback.when(Db.refused, () => Effect.succeed([])))
 */
export const unwrap = <E>(error: E): E | Rejection | Cause.TimeoutError => unwrapped(error) as E

/** The `SqlError` of a transaction whose COMMIT got no answer. No retry repeats it. */
export { CommitUnknownError } from "./internal/errors.ts"

/**
 * Protects one client, for a program that has several.
 *
 * @example
 * const replica = yield* PgClient.make({ url }).pipe(Effect.flatMap(SqlPolicy.protect(Replica)))
 */
export const protect = <Self>(dependency: Source<Self>): <C extends SqlClient>(client: C) => Effect.Effect<
  C,
  never,
  Self
> => {
  if (!Context.isKey(dependency) || !Predicate.hasProperty(dependency, "compartment")) {
    throw new Cause.IllegalArgumentError(
      `SqlPolicy: expected a class made by Dependency.Service, got ${Formatter.format(dependency)}`
    )
  }
  return (client) =>
    Effect.map(dependency, ({ protect }) => protectClient(client, dependency.compartment, protect as never))
}

/**
 * Takes a `SqlClient`, and provides it protected. Name the driver's own service as well if your code uses that.
 *
 * @example
 * SqlPolicy.layer(Db, PgClient.PgClient).pipe(Layer.provide([Db.layer, PgClient.layer({ url })]))
 */
export const layer = <Self, Driver = never, C extends SqlClient = SqlClient>(
  dependency: Source<Self>,
  driver?: Context.Key<Driver, C>
): Layer.Layer<SqlClient | NoInfer<Driver>, never, SqlClient | NoInfer<Driver> | Self> => {
  const wrap = protect(dependency)
  const layerFor = <I, S extends SqlClient>(key: Context.Key<I, S>) => Layer.effect(key, Effect.flatMap(key, wrap))
  return driver === undefined ? layerFor(SqlClient) as never : Layer.merge(layerFor(SqlClient), layerFor(driver))
}
