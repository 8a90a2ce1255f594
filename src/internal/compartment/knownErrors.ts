import { parseMillis } from "../options/parse.ts"
import { field, MAX_DEPTH, type Verdict } from "./knownErrors/chain.ts"
import { effectVerdict } from "./knownErrors/effect.ts"
import { forbidsRetry, retryAfterHeader } from "./knownErrors/http.ts"
import { networkVerdict } from "./knownErrors/network.ts"
import { followedRedirect } from "./knownErrors/redirects.ts"

// "unsent" and "throttled" let work that is not idempotent run again, so an error gets them only if it proves that
// nothing took effect. `isRetryable` is no such proof: it is true of a connection that dropped after COMMIT.

export type { Verdict }

/** Holds the verdict on an error of an adapter's, which knows more about the call than the table can. */
export const Judged = "~effect-bulkhead/Judged" as const

/** Marks an error whose `retryAfter` is an adapter's guess, so that a retry may come sooner. */
export const Guessed = "~effect-bulkhead/Guessed" as const

/** Marks an error after which a server has asked its caller not to try again. */
export const Final = "~effect-bulkhead/Final" as const

/** The most errors that one verdict looks at, so that an AggregateError that contains itself costs little. */
const MAX_ERRORS = 256

const innerOf = (error: unknown): unknown => field(error, "cause") ?? field(error, "reason")

/** Several errors say what each of them says, and no more. */
const agreed = (verdicts: ReadonlyArray<Verdict | undefined>): Verdict | undefined =>
  new Set(verdicts).size > 1 ? "failure" : verdicts[0]

/** The verdict on an error that this package knows, and `undefined` for any other. The outermost known error decides. */
export const builtInVerdict = (error: unknown): Verdict | undefined => {
  let left = MAX_ERRORS
  const judge = (error: unknown, depth: number): Verdict | undefined => {
    if (typeof error !== "object" || error === null || depth > MAX_DEPTH || left-- <= 0) return undefined
    if (followedRedirect(error)) return "failure"
    const judged = field(error, Judged)
    if (judged !== undefined) return judged as Verdict
    const inner = (cause: unknown) => judge(cause, depth + 1)
    const errors = field(error, "errors")
    // Node gives an AggregateError the code of its first member, which says nothing of the others.
    if (field(error, "name") === "AggregateError" && Array.isArray(errors) && errors.length > 0) {
      return agreed(errors.slice(0, MAX_ERRORS).map(inner))
    }
    return effectVerdict(error, inner) ?? networkVerdict(error) ?? inner(innerOf(error))
  }
  return judge(error, 0)
}

/** Whether `test` holds for the error or for one that it wraps. */
export const someInChain = (error: unknown, test: (error: unknown) => boolean, depth = 0): boolean =>
  typeof error === "object" && depth <= MAX_DEPTH &&
  (test(error) || someInChain(field(error, "reason") ?? field(error, "cause"), test, depth + 1))

const responseStatusOf = (error: unknown): unknown => field(field(error, "response"), "status")

/** Matches an error that has one of `marks` as its tag, code or status. */
const markedAs = (...marks: ReadonlyArray<string | number>) => (error: unknown): boolean =>
  [...["_tag", "code", "status", "statusCode"].map((key) => field(error, key)), responseStatusOf(error)]
    .some((mark) => marks.includes(mark as string | number))

/** A duplicate key in Effect, PostgreSQL and MySQL, and HTTP's Conflict and Precondition Failed. */
const isConflict = markedAs("UniqueViolation", "23505", "ER_DUP_ENTRY", 409, 412)

const isAboutAccount = markedAs("AuthenticationError", "AuthorizationError", "QuotaExhaustedError", 401, 402, 403)

/** A 409 to a request with an `Idempotency-Key` says that the server is still working on an earlier one. */
const isInProgress = (error: unknown): boolean =>
  responseStatusOf(error) === 409 && Boolean(field(field(field(error, "request"), "headers"), "idempotency-key"))

const hasDenyingStatus = markedAs(401, 403, 404, 410)

const DENIAL = /forbidden|denied|unauth(ori[sz]|enticat)ed|not[_ ]?(found|allowed|authori[sz]ed)|no[_ ]?such/i

/** By its tag, code, name or class, such as `ForbiddenError` or `ACCESS_DENIED`. A message may be about anything. */
const isRefusedOrMissing = (error: unknown): boolean =>
  hasDenyingStatus(error) ||
  [field(error, "_tag"), field(error, "code"), field(error, "name"), field(field(error, "constructor"), "name")]
    .some((mark) => typeof mark === "string" && DENIAL.test(mark))

/** Whether an error that has no verdict reads as "forbidden" or "not found", as those of many SDKs and APIs do. */
export const looksDenied = (error: unknown): boolean =>
  typeof error === "string" ? DENIAL.test(error) : someInChain(error, isRefusedOrMissing)

/** Whether an answer may change for the very same request: it is about the caller's account, or about work in progress. */
export const mayChange = (error: unknown): boolean =>
  someInChain(error, isAboutAccount) || someInChain(error, isInProgress)

/**
 * Whether a caller would take the error to mean that nothing happened, although another attempt of the call may have
 * taken effect. A conflict may even be that other attempt's doing.
 */
export const hidesEffect = (error: unknown, verdict: Verdict): boolean =>
  verdict === "unsent" || verdict === "throttled" || someInChain(error, isConflict)

/** Not for a 429, whose `retryAfter` also says how long a rate limit pauses all its callers. */
const isFinal = (error: unknown): boolean => {
  const response = field(error, "response") ?? field(field(error, "http"), "response")
  return field(error, Final) === true || (forbidsRetry(response) && Number(field(response, "status")) >= 500)
}

const ownRetryAfter = (error: unknown, nowMillis: number): number | undefined => {
  if (isFinal(error)) return Infinity
  const retryAfter = field(error, "retryAfter")
  // MCP keeps the header's text, where a bare number is seconds.
  if (field(error, "_tag") === "HttpError") return retryAfterHeader(field(error, "status"), retryAfter, nowMillis)
  if (retryAfter !== undefined) return parseMillis(retryAfter)
  const response = field(error, "response")
  return retryAfterHeader(field(response, "status"), field(field(response, "headers"), "retry-after"), nowMillis)
}

/** The milliseconds that an error, or one that it wraps, asks its caller to wait, or zero. `nowMillis` is for dates. */
export const retryAfterOf = (error: unknown, nowMillis: number = Date.now()): number => {
  try {
    for (let depth = 0; error !== undefined && depth <= MAX_DEPTH; depth++) {
      const millis = ownRetryAfter(error, nowMillis) ?? ownRetryAfter(field(error, "reason"), nowMillis)
      if (millis !== undefined) return Math.max(0, millis)
      error = innerOf(error)
    }
  } catch {
    // A `retryAfter` that cannot be read asks for nothing.
  }
  return 0
}
