import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Acquirer, Borrower, Connection } from "effect/sql/SqlConnection"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import * as Statement from "effect/sql/Statement"
import * as Stream from "effect/Stream"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { executeBatch, statementPartsOf } from "../../internal/runtime/sql.ts"
import type * as Policy from "../../Policy.ts"
import { Database } from "./Database.ts"
import { withOutcome } from "./errors.ts"
import { Transaction } from "./Transaction.ts"
import { withTransaction } from "./withTransaction.ts"

/** A statement in a transaction uses that one's permit, and no policy sees it. */
const inTransaction = <A, E, R>(database: Database, fiber: AnyFiber, statement: Effect.Effect<A, E, R>) =>
  Transaction.around(fiber, database)?.statement(statement) ?? statement

/** Every form of a statement but its Stream gets its connection here. */
const borrowerOf = (database: Database): Borrower => (use) =>
  Effect.withFiber((fiber) =>
    database.isInTransaction(fiber)
      ? inTransaction(database, fiber, database.borrow(use))
      : database.statement(fiber, use)
  )

/** Beside a borrower, an acquirer serves only Streams. Each attempt at one has to get a connection of its own. */
const acquirerOf = (database: Database): Acquirer =>
  Effect.withFiberSucceed((fiber) => {
    const executeStream: Connection["executeStream"] = (...query) => {
      const read = (connection: Connection) => connection.executeStream(...query)
      if (!database.isInTransaction(fiber)) return database.stream(read)
      const rows = Stream.unwrap(Effect.map(database.acquirer, read))
      return Transaction.around(fiber, database)?.stream(rows) ?? rows
    }
    return { executeStream } as Connection
  })

/** A driver with no batches runs the statements one by one, and keeps those before the one that failed. */
const piecemeal = (database: Database, borrow: Borrower): Borrower => (use) =>
  borrow((connection) =>
    Effect.withFiber((fiber) =>
      connection.executeBatch !== undefined || database.isInTransaction(fiber)
        ? use(connection)
        : Effect.mapError(use(connection), (error) => isSqlError(error) ? withOutcome(error, "MayHaveRun") : error)
    )
  )

type Method = (...args: Array<unknown>) => Effect.Effect<unknown, SqlError>

/** The statements that PostgreSQL's clients have beside the usual ones. `notify` never joins a transaction. */
const extrasOf = (database: Database): Record<string, Method> => {
  const { notify, queryTextValues } = database.sql as Partial<Record<"notify" | "queryTextValues", Method>>
  return {
    ...notify && { notify: (...args) => Effect.withFiber((fiber) => database.outside(fiber, notify(...args))) },
    ...queryTextValues && {
      queryTextValues: (...args) =>
        Effect.withFiber((fiber) =>
          database.isInTransaction(fiber)
            ? inTransaction(database, fiber, queryTextValues(...args))
            : database.outside(fiber, queryTextValues(...args))
        )
    }
  }
}

/** The dependency that each protected client is under. */
const protectedBy = new WeakMap<SqlClient, string>()

export const protectClient = <C extends SqlClient>(sql: C, name: string, policy: Policy.Policy<unknown>): C => {
  // A statement would otherwise wait for the turn that it has itself.
  if (protectedBy.get(sql) === name) return sql
  const database = new Database(sql, name, policy)
  const { compiler, spanAttributes, transformRows } = statementPartsOf(sql)
  const acquirer = acquirerOf(database)
  const borrower = borrowerOf(database)
  const constructor = Statement.make(acquirer, compiler, spanAttributes, transformRows, borrower)
  let untransformed: C | undefined
  const client: C = Object.assign(constructor, { ...sql, ...constructor }, extrasOf(database), {
    withTransaction: withTransaction(database),
    reserve: database.reserve,
    batch: (statements: ReadonlyArray<Statement.Statement<unknown>>) =>
      executeBatch(
        statements,
        acquirer,
        statements.length > 1 ? piecemeal(database, borrower) : borrower,
        spanAttributes
      ),
    withoutTransforms: () => untransformed ??= protectClient(sql.withoutTransforms(), name, policy)
  })
  protectedBy.set(client, name)
  return Object.assign(client, { safe: client })
}
