import * as Duration from "effect/Duration"
import * as Headers from "effect/http/Headers"
import * as Result from "effect/Result"
import { field, tableOf, type Verdict } from "./chain.ts"

const STATUSES = tableOf({
  throttled: [425, 429],
  // A proxy also sends 408 for a request that it has passed on.
  failure: [408],
  // The server lacks the method or the version of HTTP, and will lack it next time.
  answer: [501, 505]
})

export const statusVerdict = (status: unknown): Verdict | undefined =>
  typeof status === "number" ? STATUSES.get(status) ?? (status >= 500 ? "failure" : "answer") : undefined

const withoutQuery = (url: unknown): string | undefined =>
  typeof url === "string" && URL.canParse(url) ? new URL(url).href.split(/[?#]/)[0] : undefined

const SAFE_METHODS: ReadonlySet<unknown> = new Set(["GET", "HEAD", "OPTIONS", "QUERY", "TRACE"])

/** Whether a method only reads. */
export const isSafeMethod = (method: unknown): boolean => SAFE_METHODS.has(method)

/** Whether `last`, a response or the request of a failed hop, belongs to a redirect that `request` led to. */
export const wasRedirected = (request: unknown, last: unknown): boolean => {
  // The `source` of a response from `fetch` is the web's own.
  if (field(field(last, "source"), "redirected") === true) return true
  const method = field(field(last, "request") ?? last, "method")
  if (method !== undefined && method !== field(request, "method")) return true
  const from = withoutQuery(field(request, "url"))
  const to = withoutQuery(field(last, "url"))
  return from !== undefined && to !== undefined && from !== to
}

/** A 429 from the page that a POST was redirected to does not undo the POST. */
export const responseVerdict = (request: unknown, response: unknown): Verdict | undefined => {
  const verdict = statusVerdict(field(response, "status"))
  const mayHaveActed = verdict === "throttled" && !isSafeMethod(field(request, "method")) &&
    wasRedirected(request, response)
  return mayHaveActed ? "failure" : verdict
}

export const SHOULD_RETRY = "x-should-retry"

/** Whether a response says that another attempt is of no use. */
export const forbidsRetry = (response: unknown): boolean => field(field(response, "headers"), SHOULD_RETRY) === "false"

export const parseRetryAfter = (header: unknown, nowMillis: number): number | undefined => {
  if (typeof header !== "string") return undefined
  const parsed = Headers.parseRetryAfter(header)
  return Result.isSuccess(parsed) ? Duration.toMillis(Headers.retryAfterDelay(parsed.success, nowMillis)) : undefined
}

/** The milliseconds of a `Retry-After`, on the statuses where it means "try again then". */
export const retryAfterHeader = (status: unknown, header: unknown, nowMillis: number): number | undefined =>
  status === 503 || statusVerdict(status) === "throttled" ? parseRetryAfter(header, nowMillis) : undefined
