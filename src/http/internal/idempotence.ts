import type * as HttpBody from "effect/http/HttpBody"
import type * as HttpClientRequest from "effect/http/HttpClientRequest"

const IDEMPOTENT: ReadonlySet<string> = new Set(["GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PUT", "DELETE"])

export const isIdempotentMethod = (method: string): boolean => IDEMPOTENT.has(method)

export const isIdempotent = (request: HttpClientRequest.HttpClientRequest): boolean =>
  isIdempotentMethod(request.method) || Boolean(request.headers["idempotency-key"])

/** Whether a second attempt would send the same bytes. A stream may have been used up by the first. */
export const isReplayable = (body: HttpBody.HttpBody): boolean => {
  if (body._tag !== "Raw") return body._tag !== "Stream"
  const raw = body.body
  return typeof raw === "string" || ArrayBuffer.isView(raw) || raw instanceof ArrayBuffer || raw instanceof Blob ||
    raw instanceof URLSearchParams || raw instanceof FormData
}
