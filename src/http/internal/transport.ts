import type { HttpClientResponse } from "effect/http/HttpClientResponse"

// What Effect's clients show of the object that they made a response from. Other responses show none of it.

/** The parts of Node's `IncomingMessage`, a web `Response` and undici's response data that are used here. */
interface Source {
  readonly req?: NodeRequest
  readonly readableDidRead?: boolean
  readonly bodyUsed?: boolean
  readonly body?: { readonly readableDidRead?: boolean } | null
}

/** Node's `ClientRequest`. It counts as destroyed once its socket is closed, or is back in the pool. */
export interface NodeRequest {
  readonly destroyed: boolean
}

/** A wrapper that only forwards or inherits `source` may have another body. */
const sourceOf = (response: HttpClientResponse): Source | undefined =>
  Object.hasOwn(response, "source") ? (response as { readonly source?: Source }).source : undefined

/** The request behind a response of the `node:http` client. */
export const nodeRequestOf = (response: HttpClientResponse): NodeRequest | undefined => sourceOf(response)?.req

/** Whether the wrapped client has read the body itself, as one that logs it does. */
export const wasRead = (response: HttpClientResponse): boolean => {
  const source = sourceOf(response)
  return (source?.readableDidRead ?? source?.bodyUsed ?? source?.body?.readableDidRead) === true
}
