import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as Predicate from "effect/Predicate"

// Effect's clients report a request that they refused to send as a transport error, or die of it. Such a request says
// nothing about the server, and its text may be any user's.

/** The codes of `node:http` and undici, and the messages of `fetch`, for a request that cannot be written. */
const REFUSALS: ReadonlySet<unknown> = new Set([
  "ERR_HTTP_INVALID_HEADER_VALUE",
  "ERR_INVALID_CHAR",
  "ERR_INVALID_HTTP_TOKEN",
  "ERR_INVALID_PROTOCOL",
  "ERR_UNESCAPED_CHARACTERS",
  "UND_ERR_INVALID_ARG",
  "UND_ERR_NOT_SUPPORTED",
  "bad port",
  "unknown scheme"
])

export const isRefusedLocally = (error: unknown): boolean =>
  Predicate.hasProperty(error, "code")
    ? REFUSALS.has(error.code)
    : Predicate.hasProperty(error, "message") && REFUSALS.has(error.message)

/** `fetch` has one type of error for a bad request and a bad network, so the request is put to its test again. */
const fetchRefuses = ({ body, headers, method, url }: HttpClientRequest): boolean => {
  try {
    return !new Request(url, { method, headers, body: body._tag === "Empty" ? null : "" })
  } catch {
    return true
  }
}

export const wasNeverSent = ({ reason }: HttpClientError): boolean => {
  if (reason._tag !== "TransportError") return reason._tag === "InvalidUrlError" || reason._tag === "EncodeError"
  const { cause, request } = reason
  if (cause === undefined) return request.headers.upgrade !== undefined
  return isRefusedLocally(cause) ||
    (cause instanceof TypeError && (cause.cause === undefined ? fetchRefuses(request) : isRefusedLocally(cause.cause)))
}
