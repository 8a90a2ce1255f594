import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Connection } from "effect/sql/SqlConnection"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import { excuse, finishStepFirst, InSession, markEffect, runningCall } from "../../internal/extension/calls.ts"
import { errorOf, failureOf, Judged } from "../../internal/extension/errors.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { statementPartsOf } from "../../internal/runtime/sql.ts"
import { overheard } from "../../internal/runtime/tracing.ts"
import type { Database } from "./Database.ts"
import { CommitUnknownError, toSqlError, verdictOn, withOutcome } from "./errors.ts"
import type { Lease } from "./Loan.ts"
import { OtherEffects } from "./OtherEffects.ts"

/** What the policies get when a body fails by itself. The database did all that it was asked. */
class BodyFailed extends Error {
  readonly [Judged] = "answer"
}

/** The transactions around a fiber, innermost first. Those of different clients can nest. */
const Open = Context.Reference<ReadonlyArray<Transaction>>("effect-bulkhead/sql/Transactions", {
  defaultValue: () => []
})

/** The driver makes a defect of a savepoint that it cannot release, and so does a body's `orDie` of any error. */
const mapErrors = (cause: Cause.Cause<unknown>, f: (error: SqlError) => SqlError): Cause.Cause<unknown> =>
  Cause.fromReasons(
    Cause.map(cause, (error) => isSqlError(error) ? f(error) : error).reasons.map((reason) =>
      Cause.isDieReason(reason) && isSqlError(reason.defect)
        ? Cause.makeDieReason(f(reason.defect)).annotate(Cause.reasonAnnotations(reason))
        : reason
    )
  )

/**
 * One attempt at a transaction.
 *
 *     beginning ──▶ running ── the body succeeds ──▶ committing ──▶ committed
 *                      └── it fails ──▶ rolled back ◀── refused ──┘
 */
export class Transaction {
  private readonly database: Database
  private readonly otherEffects: OtherEffects
  private state: "beginning" | "running" | "committing" | "committed" | "rolledBack" = "beginning"
  private connection: Connection | undefined = undefined
  private value: unknown = undefined
  /** Lets the timeouts around it stop their work again, which they do not from COMMIT on. */
  private resumeTimeouts: (() => void) | undefined = undefined
  /** The first error since a statement last succeeded. Later ones only say that the transaction is aborted. */
  private failure: SqlError | undefined = undefined
  /** How it failed, for the policies and for the caller. The body may have given the database's error another name. */
  private ending: { readonly judged: unknown; readonly cause: Cause.Cause<unknown> } | undefined = undefined

  constructor(database: Database) {
    this.database = database
    this.otherEffects = new OtherEffects(statementPartsOf(database.sql).spanAttributes)
  }

  static around(fiber: AnyFiber, { sql }: Database): Transaction | undefined {
    return fiber.getRef(Open).find(({ database }) => database.sql.transactionService === sql.transactionService)
  }

  /** Whether the database ended it, and surely kept nothing of it. */
  get mayRepeat(): boolean {
    return this.state === "beginning" || (this.state === "rolledBack" && isSqlError(this.ending?.judged))
  }

  /** Fails as the caller should see it. */
  run<R>(body: Effect.Effect<unknown, unknown, R>, lease: Lease | undefined): Effect.Effect<unknown, unknown, R> {
    const { linger, name, sql } = this.database
    // The connection is free by now, so the user's own callbacks can have its permit.
    const onCommit = Effect.sync(() => {
      if (this.state !== "committing") return
      this.state = "committed"
      lease?.release()
    })
    const watched = Effect.andThen(sql.afterCommit(onCommit), this.enter(body))
    return Effect.withFiber((fiber) =>
      Effect.onExitPrimitive(sql.withTransaction(watched), (exit) => {
        if (exit._tag === "Success") this.state = "committed"
        else this.failed(exit.cause)
        this.resumeTimeouts?.()
        if (this.ending?.judged instanceof BodyFailed) excuse(fiber, name, errorOf(this.ending.cause))
        if (this.otherEffects.happened || this.state.startsWith("commit")) markEffect(fiber)
        return linger(runningCall(fiber, name), this.connection)
      })
    ).pipe(Effect.catchCause((cause) => Effect.failCause(this.ending?.cause ?? cause)))
  }

  /** The failure that stands for `cause` among the policies. */
  forPolicies(cause: Cause.Cause<unknown>): Effect.Effect<never, unknown> {
    return this.ending === undefined ? Effect.failCause(cause) : Effect.fail(this.ending.judged)
  }

  /** What the caller gets, if this was the last attempt and the policies failed with `error`. */
  forCaller(error: unknown): Exit.Exit<unknown, unknown> {
    const { ending, state } = this
    if (ending !== undefined && (error === ending.judged || isSqlError(error))) return Exit.failCause(ending.cause)
    if (state === "committed") return Exit.succeed(this.value)
    if (state === "committing") return Exit.fail(CommitUnknownError.from(error))
    return Exit.fail(toSqlError(error, state === "beginning" ? "NeverRan" : "RolledBack"))
  }

  statement<A, E, R>(statement: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.onExitPrimitive(this.otherEffects.asDriver(true, statement), (exit) => {
      if (exit._tag === "Success") this.failure = undefined
      else this.noteFailure(failureOf(exit.cause)?.error)
      return undefined
    })
  }

  stream<A>(rows: Stream.Stream<A, SqlError>): Stream.Stream<A, SqlError> {
    return Stream.tapError(this.otherEffects.fromDriver(rows), (error) => Effect.sync(() => this.noteFailure(error)))
  }

  savepoint<A, E, R>(body: Effect.Effect<A, E, R>): Effect.Effect<A, E | SqlError, R> {
    const { database, otherEffects } = this
    let hasBodyFailed = false
    const own = Effect.onError(otherEffects.asDriver(false, body), () => Effect.sync(() => hasBodyFailed = true))
    return Effect.onError(
      otherEffects.asDriver(true, database.sql.withTransaction(own)),
      (cause) => Effect.sync(() => hasBodyFailed || this.noteFailure(Cause.squash(cause)))
    )
  }

  private noteFailure(error: unknown): void {
    if (isSqlError(error)) this.failure ??= error
  }

  private enter<R>(body: Effect.Effect<unknown, unknown, R>): Effect.Effect<unknown, unknown, R> {
    const { database } = this
    return Effect.withFiber((fiber) => {
      this.state = "running"
      this.connection = Context.getUnsafe(fiber.context, database.sql.transactionService)[0]
      const outer = fiber.getRef(InSession)
      const inSession: InSession = (name, asking) =>
        (name === database.name && this.state === "running" && database.isInTransaction(asking)) ||
        outer?.(name, asking) === true
      const inside = Effect.updateContext(body, (context: Context.Context<R>) =>
        context.pipe(
          Context.add(Open, [this, ...fiber.getRef(Open).filter(({ state }) => state === "running")]),
          Context.add(InSession, inSession),
          Context.add(Tracer.Tracer, overheard(fiber.getRef(Tracer.Tracer), this.otherEffects))
        ))
      return Effect.map(inside, (value) => {
        this.state = "committing"
        this.resumeTimeouts = finishStepFirst(fiber)
        return this.value = value
      })
    })
  }

  private failed(cause: Cause.Cause<unknown>): void {
    if (this.state === "running") this.state = "rolledBack"
    if (Cause.hasInterruptsOnly(cause) || this.state === "committed") return
    const error = failureOf(cause)?.error ?? Cause.squash(cause)
    if (this.state === "committing" && !["answer", "throttled"].includes(verdictOn(error))) {
      const unknown = CommitUnknownError.from(error)
      this.ending = { judged: unknown, cause: Cause.fail(unknown) }
    } else if (this.state === "beginning") {
      const marked = mapErrors(cause, (error) => withOutcome(error, "NeverRan"))
      this.ending = { judged: failureOf(marked)?.error ?? error, cause: marked }
    } else {
      const judged = this.reasonForRollback(error)
      this.state = "rolledBack"
      // An error from another connection says what became of its own statement.
      this.ending = { judged, cause: mapErrors(cause, (one) => one === judged ? withOutcome(one, "RolledBack") : one) }
    }
  }

  private reasonForRollback(error: unknown): unknown {
    if (this.state !== "committing") {
      return this.failure ?? new BodyFailed("The body of the transaction failed", { cause: error })
    }
    // A COMMIT that finds its transaction aborted only repeats the news of a failure that the body caught.
    return verdictOn(error) === "throttled" ? error : this.failure ?? error
  }
}
