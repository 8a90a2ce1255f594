import type * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Acquirer, Borrower, Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import * as Statement from "effect/sql/Statement"

// What this package assumes about Effect's SQL modules beyond their documentation. test/runtime/sql.test.ts checks each.

/** The arguments that a client gave to `Statement.make`. */
export interface StatementParts {
  readonly acquirer: Acquirer
  readonly borrower: Borrower | undefined
  readonly compiler: Statement.Compiler
  readonly spanAttributes: ReadonlyArray<readonly [string, unknown]>
  readonly transformRows: (<A extends object>(rows: ReadonlyArray<A>) => ReadonlyArray<A>) | undefined
}

/** A client does not show them, but each of its statements keeps them. */
export const statementPartsOf = (sql: SqlClient): StatementParts => sql.unsafe("") as unknown as StatementParts

/** What `SqlClient.batch` runs. Effect exports it, and leaves it out of its types. */
export const { executeBatch } = Statement as unknown as {
  readonly executeBatch: (
    statements: ReadonlyArray<Statement.Statement<unknown>>,
    acquirer: Acquirer,
    borrower: Borrower,
    spanAttributes: StatementParts["spanAttributes"]
  ) => Effect.Effect<unknown, SqlError>
}

interface PgSession {
  readonly processId: number
  /** Set on the view that a transaction or a Stream has. */
  readonly base?: PgSession
  readonly deadWith?: SqlError | undefined
}

/** The server's process for a connection of `@effect/sql-pg` whose socket was closed with no last word from that process. */
export const lostBackendOf = (connection: Connection): number | undefined => {
  const view = (connection as { readonly connection?: PgSession }).connection
  const session = view?.base ?? view
  return session?.deadWith?.reason._tag === "ConnectionError" ? session.processId : undefined
}
