import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { holdAbandoned, type RunningCall } from "../../internal/extension/calls.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { lostBackendOf } from "../../internal/runtime/sql.ts"
import type { Lease } from "./Loan.ts"

// An interrupted statement of `@effect/sql-pg` ends when the server has confirmed its cancellation, and so keeps its
// permit by itself. This file is for the cases in which the driver lets go while the server runs on.

const POLL = Schedule.min([Schedule.exponential("20 millis"), Schedule.spaced("1 second")])

/** A server that cannot be asked says nothing, and must not keep the permit for good. */
const ASK_WITHIN = "5 seconds"

const holdUntilEnded = (hold: Lease, work: AnyFiber): void => void work.addObserver(() => hold.release())

/** Keeps the permits of a call while the server still runs a query for a connection that has gone. */
export type Linger = (call: RunningCall | undefined, connection: Connection | undefined) => undefined

/**
 * PostgreSQL notices a closed socket only when it next writes to it. The driver closes one whose cancellation went
 * unanswered for five seconds, and the network can cut any.
 */
export const lingerFor = (sql: SqlClient): Linger => (call, connection) => {
  const pid = connection && lostBackendOf(connection)
  if (pid === undefined || call === undefined) return
  const running =
    sql`SELECT 1 FROM pg_stat_activity WHERE pid = ${pid} AND pid <> pg_backend_pid() AND state = 'active'`
  const ended = Effect.repeat(Effect.timeout(running, ASK_WITHIN), { schedule: POLL, while: (rows) => rows.length > 0 })
  // It takes none of the caller's context, which may have a transaction, or a clock that stands still.
  holdUntilEnded(call.hold("abandoned"), Effect.runFork(ended))
}

/** A statement on a shared connection cannot be cancelled, so the driver only forgets it when it is interrupted. */
export const cannotCancel = (sql: SqlClient): boolean =>
  sql.driver === "pg" && (sql as { readonly config?: { readonly multiplex?: boolean } }).config?.multiplex === true

/** Lets an interrupted caller go at once, and keeps its permits until the statement has ended. */
export const toItsEnd = <A, E, R>(statement: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.acquireUseRelease(
    Effect.forkDetach(statement, { startImmediately: true }),
    Fiber.join,
    (work) =>
      Effect.withFiberSucceed((fiber) =>
        work.pollUnsafe() === undefined ? holdUntilEnded(holdAbandoned(fiber), work) : undefined
      )
  )
