import type * as HttpBody from "effect/http/HttpBody"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { Repeat } from "../../internal/extension/calls.ts"
import { isSafeMethod } from "../../internal/extension/errors.ts"
import { fitsInMemory, formOf } from "./form.ts"

export const isIdempotentMethod = (method: string): boolean =>
  isSafeMethod(method) || method === "PUT" || method === "DELETE"

const hasKey = (request: HttpClientRequest): boolean => Boolean(request.headers["idempotency-key"])

/** Whether a repeat is safe only because the server recognises it, by a key and often by comparing the bodies. */
export const isKeyed = (request: HttpClientRequest): boolean => hasKey(request) || !isIdempotentMethod(request.method)

/** Whether there is a body for a second attempt. A stream may have been used up by the first. */
const isReplayable = (body: HttpBody.HttpBody): boolean => {
  if (body._tag !== "Raw") return body._tag !== "Stream"
  const raw = body.body
  return typeof raw === "string" || ArrayBuffer.isView(raw) || raw instanceof ArrayBuffer || raw instanceof Blob ||
    raw instanceof URLSearchParams || raw instanceof FormData
}

/** `idempotent` is the user's word on the request, if they gave one. */
export const repeatFor = (request: HttpClientRequest, idempotent: boolean | undefined): Repeat => {
  if (!isReplayable(request.body)) return "never"
  const form = formOf(request.body)
  if (form !== undefined && isKeyed(request) && !fitsInMemory(form)) return "withoutEffect"
  if (idempotent ?? isSafeMethod(request.method)) return "concurrently"
  // Two copies of a write that race can each make the other fail, so a write is not hedged.
  return idempotent ?? (isIdempotentMethod(request.method) || hasKey(request)) ? "sequentially" : "withoutEffect"
}
