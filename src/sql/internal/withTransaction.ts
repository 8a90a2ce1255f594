import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { GuardError } from "../../Guard.ts"
import { beginSession, Repeat } from "../../internal/extension/calls.ts"
import type { Database } from "./Database.ts"
import { toSqlError } from "./errors.ts"
import { release } from "./Loan.ts"
import { Transaction } from "./Transaction.ts"

type Body<R> = Effect.Effect<unknown, unknown, R>

/** The whole transaction is one call. Whatever `idempotent` says, it is not hedged, and is repeated only once undone. */
const underPolicy = <R>(database: Database, body: Body<R>): Body<R> =>
  Effect.withFiber((fiber) => {
    const around = fiber.getRef(Repeat)
    let latest: Transaction | undefined
    const attempt = Effect.acquireUseRelease(database.takeLoan, (lease) => {
      const transaction = latest = new Transaction(database)
      return Effect.catchCause(
        transaction.run(Effect.provideService(body, Repeat, around), lease),
        (cause) => transaction.forPolicies(cause)
      )
    }, release)
    return database.policy(attempt).pipe(
      Effect.provideService(Repeat, () => latest?.mayRepeat === false ? "never" : "withoutEffect"),
      Effect.catch((error) => latest?.forCaller(error) ?? Effect.fail(toSqlError(error, "NeverRan")))
    )
  })

/** A race passes over a hedge that was refused, and gives its caller the result of the first attempt. */
const refusedAsHedge = (compartment: string): Body<never> => {
  const reason = { _tag: "Hedged", explanation: "does not let a transaction be hedged" }
  return Effect.fail(toSqlError(new GuardError({ compartment, guard: "transaction", reason }), "NeverRan"))
}

export const withTransaction = (database: Database): SqlClient["withTransaction"] =>
  (<R>(body: Body<R>): Body<R> =>
    Effect.withFiber((fiber) => {
      if (database.isInTransaction(fiber)) {
        return Transaction.around(fiber, database)?.savepoint(body) ?? database.sql.withTransaction(body)
      }
      if (!beginSession(fiber, database.name)) return refusedAsHedge(database.name)
      return Effect.acquireUseRelease(
        database.takeLoan,
        (lease) => lease === undefined ? underPolicy(database, body) : new Transaction(database).run(body, lease),
        release
      )
    })) as SqlClient["withTransaction"]
