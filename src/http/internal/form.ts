import * as Effect from "effect/Effect"
import type * as HttpBody from "effect/http/HttpBody"
import { EncodeError, HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"

type Request = HttpClientRequest.HttpClientRequest

/** A form's files may be on disk, so a larger one is left for the client to stream. */
const MAX_BYTES = 16 * 1024 * 1024

export const formOf = (body: HttpBody.HttpBody): FormData | undefined =>
  body._tag === "FormData"
    ? body.formData
    : body._tag === "Raw" && body.body instanceof FormData
    ? body.body
    : undefined

export const fitsInMemory = (form: FormData): boolean =>
  [...form.values()].reduce((sum, value) => sum + (typeof value === "string" ? value.length : value.size), 0) <=
  MAX_BYTES

const encode = async (request: Request, form: FormData): Promise<Request> => {
  const encoded = new Response(form)
  const bytes = new Uint8Array(await encoded.arrayBuffer())
  return HttpClientRequest.bodyUint8Array(request, bytes, encoded.headers.get("content-type")!)
}

/**
 * The request with its form as bytes, since a client would pick a new boundary for each attempt. The first attempt
 * encodes it, so a call that waits for a permit holds no copy.
 */
export const encodedOnce = (request: Request, form: FormData): Effect.Effect<Request, HttpClientError> => {
  let encoded: Promise<Request> | undefined
  return Effect.tryPromise({
    try: () => encoded ??= encode(request, form),
    catch: (cause) => new HttpClientError({ reason: new EncodeError({ request, cause }) })
  })
}
