import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import { ConnectionError, isSqlError, SqlError, StatementTimeoutError, UnknownError } from "effect/sql/SqlError"
import { builtInVerdict, CutShort, Judged, type Verdict } from "../../internal/extension/errors.ts"
import { Carried } from "../../internal/extension/remote.ts"
import { isRejection } from "../../Rejection.ts"

// A protected client can fail only with a SqlError, so what the policies and this adapter know has to travel in one.

type Outcome = "NeverRan" | "RolledBack" | "MayHaveRun" | "CommitUnknown"

const Known = "~effect-bulkhead/SqlOutcome"

/** The marks are left out of logs and comparisons, so that the error reads as the driver's own. */
const marked = <E extends SqlError>(error: E, marks: Record<string, unknown>): E => {
  for (const [key, value] of Object.entries(marks)) Object.defineProperty(error, key, { value })
  return error
}

const messageOf = (error: unknown): string => error instanceof Error ? error.message : String(error)

/** The `SqlError` of a transaction whose COMMIT got no answer. No retry repeats it. */
export class CommitUnknownError extends SqlError {
  /** `cause` is the driver's error, or the timeout that ended the wait. */
  static from(cause: unknown): CommitUnknownError {
    const message = `The transaction may or may not have been committed: ${messageOf(cause)}`
    return marked(new CommitUnknownError({ reason: new UnknownError({ cause, message, operation: "commit" }) }), {
      [Known]: "CommitUnknown",
      [Judged]: "failure",
      [CutShort]: true,
      // This stops even a retry that was told that its work is idempotent.
      retryAfter: Duration.infinity
    })
  }
}

const BY_VERDICT: Record<Verdict, Outcome> = {
  answer: "RolledBack",
  throttled: "RolledBack",
  unsent: "NeverRan",
  failure: "MayHaveRun"
}

export const verdictOn = (error: unknown): Verdict => builtInVerdict(error) ?? "failure"

export const outcomeOf = (error: SqlError): Outcome =>
  (error as { readonly [Known]?: Outcome })[Known] ?? BY_VERDICT[verdictOn(error)]

/** A copy, since a driver gives one error to all who waited for the same connection. */
export const withOutcome = (error: SqlError, outcome: Outcome): SqlError => {
  if (Known in error || outcomeOf(error) === outcome) return error
  const verdict = verdictOn(error)
  return marked(new SqlError({ reason: error.reason }), {
    [Known]: outcome,
    [Judged]: outcome === "MayHaveRun"
      ? "failure"
      : outcome === "NeverRan" && verdict === "failure"
      ? "unsent"
      : verdict
  })
}

/** Any error that came out of the policies. `outcome` is what became of work that one of them cut short. */
export const toSqlError = (error: unknown, outcome: Outcome): SqlError => {
  if (isSqlError(error)) return error
  const fields = { cause: error, message: messageOf(error) }
  if (isRejection(error)) {
    return marked(new SqlError({ reason: new ConnectionError(fields) }), { [Known]: outcome, [Carried]: error })
  }
  const isTimeout = Cause.isTimeoutError(error)
  return marked(new SqlError({ reason: isTimeout ? new StatementTimeoutError(fields) : new UnknownError(fields) }), {
    [Known]: outcome,
    [Judged]: "failure",
    [CutShort]: true,
    ...isTimeout && { [Carried]: error }
  })
}
