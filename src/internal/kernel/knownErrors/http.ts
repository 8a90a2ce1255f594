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

/** Whether an `HttpClientResponse` came from another address than `request` went to. */
export const wasRedirected = (request: unknown, response: unknown): boolean => {
  const from = withoutQuery(field(request, "url"))
  const to = withoutQuery(field(response, "url"))
  return from !== undefined && to !== undefined && from !== to
}

/** A 429 from the page that a POST was redirected to does not undo the POST. */
export const responseVerdict = (request: unknown, response: unknown): Verdict | undefined => {
  const verdict = statusVerdict(field(response, "status"))
  const isRead = field(request, "method") === "GET" || field(request, "method") === "HEAD"
  return verdict === "throttled" && !isRead && wasRedirected(request, response) ? "failure" : verdict
}

/** The milliseconds of a `Retry-After`, on the statuses where it means "try again then". */
export const retryAfterHeader = (status: unknown, header: unknown, nowMillis: number): number | undefined => {
  if (typeof header !== "string" || (status !== 503 && statusVerdict(status) !== "throttled")) return undefined
  const parsed = Headers.parseRetryAfter(header)
  return Result.isSuccess(parsed) ? Duration.toMillis(Headers.retryAfterDelay(parsed.success, nowMillis)) : undefined
}
