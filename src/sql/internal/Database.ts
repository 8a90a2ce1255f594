import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Acquirer, Borrower, Connection } from "effect/sql/SqlConnection"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"
import { InSession, markEffect, Repeat, runningCall } from "../../internal/extension/calls.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { statementPartsOf } from "../../internal/runtime/sql.ts"
import type * as Policy from "../../Policy.ts"
import { toSqlError, withOutcome } from "./errors.ts"
import { cannotCancel, type Linger, lingerFor, toItsEnd } from "./lingering.ts"
import { type Lease, Loan, release, reportStep } from "./Loan.ts"

/** Whether a call's SQL has had a connection, in any of its attempts. */
interface Progress {
  started: boolean
}

const neverRan = <E>(error: E): E | SqlError => isSqlError(error) ? withOutcome(error, "NeverRan") : error

const afterPolicy = (progress: Progress) => (error: unknown): SqlError =>
  toSqlError(error, progress.started ? "MayHaveRun" : "NeverRan")

/** A client's pool, with each way to a connection outside a transaction put under a dependency. */
export class Database {
  readonly sql: SqlClient
  readonly name: string
  readonly policy: Policy.Policy<unknown>
  readonly linger: Linger
  /** The driver's own, which knows of transactions. */
  readonly borrow: Borrower
  readonly acquirer: Acquirer
  private readonly cannotCancel: boolean

  constructor(sql: SqlClient, name: string, policy: Policy.Policy<unknown>) {
    const { acquirer, borrower } = statementPartsOf(sql)
    this.sql = sql
    this.name = name
    this.policy = policy
    this.linger = lingerFor(sql)
    this.borrow = borrower ?? ((use) => Effect.scoped(Effect.flatMap(acquirer, use)))
    this.acquirer = acquirer
    this.cannotCancel = cannotCancel(sql)
  }

  isInTransaction(fiber: AnyFiber): boolean {
    return Context.getOrUndefined(fiber.context, this.sql.transactionService) !== undefined
  }

  /** Takes the permit of the call around the fiber, if there is one and nothing is using it. */
  readonly takeLoan: Effect.Effect<Lease | undefined> = Effect.withFiberSucceed((fiber) =>
    Loan.around(fiber, this.name)?.take()
  )

  statement<A, E, R>(
    fiber: AnyFiber,
    use: (connection: Connection) => Effect.Effect<A, E, R>
  ): Effect.Effect<A, E | SqlError, R> {
    const progress: Progress = { started: false }
    const attempt = Effect.withFiber((worker) => {
      let used: Connection | undefined
      const borrowed = this.borrow((connection) => {
        used = connection
        progress.started = true
        return this.cannotCancel ? toItsEnd(use(connection)) : use(connection)
      })
      return Effect.onExitPrimitive(
        Effect.mapError(borrowed, (error) => used === undefined ? neverRan(error) : error),
        () => this.linger(runningCall(worker, this.name), used)
      )
    })
    return this.once(fiber, attempt, progress)
  }

  /** A method of the driver's that takes a connection from the pool and gives it back, even in a transaction. */
  outside<A>(fiber: AnyFiber, method: Effect.Effect<A, SqlError>): Effect.Effect<A, SqlError> {
    const progress: Progress = { started: false }
    const once = this.once(fiber, Effect.suspend(() => (progress.started = true, method)), progress)
    return Effect.updateContext(once, Context.omit(this.sql.transactionService))
  }

  private once<A, E, R>(
    fiber: AnyFiber,
    work: Effect.Effect<A, E, R>,
    progress: Progress
  ): Effect.Effect<A, E | SqlError, R> {
    const alone = Effect.mapError(this.policy(work), afterPolicy(progress))
    if (Loan.around(fiber, this.name) === undefined) return alone
    let loan: Loan | undefined
    return Effect.acquireUseRelease(
      Effect.sync(() => (loan = Loan.around(fiber, this.name))?.join()),
      (lease): Effect.Effect<A, E | SqlError, R> => lease === undefined ? alone : loan!.inTurn(work),
      release
    )
  }

  stream<A>(read: (connection: Connection) => Stream.Stream<A, SqlError>): Stream.Stream<A, SqlError> {
    return Stream.unwrap(Effect.map(Effect.acquireRelease(this.takeLoan, release), (lease) => {
      const progress: Progress = { started: false }
      const rows = Stream.unwrap(Effect.map(this.connect(this.acquirer), (connection) => {
        progress.started = true
        return read(connection)
      }))
      return lease === undefined
        ? Stream.mapError(this.policy.stream(rows), afterPolicy(progress))
        : Stream.onExit(rows, (exit) => Effect.withFiberSucceed((fiber) => reportStep(fiber, exit)))
    }))
  }

  readonly reserve: Acquirer = Effect.flatMap(Effect.scope, (scope) => {
    const leased = Effect.acquireRelease(this.takeLoan, release)
    const connect = this.connect(this.sql.reserve)
    // What the connection is used for cannot be seen.
    const onLoan = Effect.tap(connect, Effect.withFiberSucceed(markEffect))
    const alone = this.reserveAlone(Effect.andThen(leased, connect))
    return inChildScope(scope, Effect.flatMap(leased, (lease) => lease === undefined ? alone : onLoan))
  })

  /** The call ends when it has the connection, so no timeout takes that away. The lease in `connect` keeps its permit. */
  private reserveAlone(connect: Acquirer): Acquirer {
    return Effect.flatMap(Effect.scope, (scope) => this.policy(inChildScope(scope, connect))).pipe(
      // A hedge would reserve a second connection.
      Effect.provideService(Repeat, "withoutEffect"),
      // Even in a transaction, it is another connection.
      Effect.provideService(InSession, undefined),
      Effect.mapError((error) => toSqlError(error, "NeverRan"))
    )
  }

  private connect(acquirer: Acquirer): Acquirer {
    return Effect.withFiber((fiber) => {
      const call = runningCall(fiber, this.name)
      return Effect.tap(
        Effect.mapError(acquirer, neverRan),
        (connection) => Effect.addFinalizer(() => Effect.sync(() => this.linger(call, connection)))
      )
    })
  }
}

/** What a failed acquisition took goes back at once, however long `parent` lasts. */
const inChildScope = (parent: Scope.Scope, acquire: Acquirer): Effect.Effect<Connection, SqlError> =>
  Effect.acquireUseRelease(
    Scope.fork(parent),
    (scope) => Scope.provide(acquire, scope),
    (scope, exit) => exit._tag === "Success" ? Effect.void : Scope.close(scope, exit)
  )
