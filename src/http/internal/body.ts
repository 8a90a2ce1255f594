import * as Effect from "effect/Effect"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage"
import * as Stream from "effect/Stream"
import { markDenied } from "../../internal/extension/calls.ts"
import { statusVerdict } from "../../internal/extension/errors.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { type Body, GuardedResponse } from "./GuardedResponse.ts"
import { hopeless } from "./verdict.ts"

/** Far above an API's answer, and small enough that a full bulkhead of them fits in memory. */
const DEFAULT_MAX_BYTES = 16 * 1024 * 1024

/** Up to here a Stream's set-up is most of the cost. Past it, the clients' own readers are no quicker. */
const SMALL_BYTES = 64 * 1024

export const hasNoBody = ({ headers, request, status }: HttpClientResponse): boolean =>
  request.method === "HEAD" || status === 204 || status === 205 || status === 304 || headers["content-length"] === "0"

export const decodeError = (response: HttpClientResponse, description: string): HttpClientError.HttpClientError =>
  new HttpClientError.HttpClientError({
    reason: new HttpClientError.DecodeError({ request: response.request, response, description })
  })

/** The fetch client fails for a missing body, where Node's has an empty one. */
export const streamOf = (response: HttpClientResponse): Body["stream"] =>
  Stream.catchIf(response.stream, (error) => error.reason._tag === "EmptyBodyError", () => Stream.empty)

const join = (chunks: ReadonlyArray<Uint8Array>, size: number): Uint8Array<ArrayBuffer> => {
  const bytes = new Uint8Array(size)
  let offset = 0
  for (const chunk of chunks) {
    bytes.set(chunk, offset)
    offset += chunk.length
  }
  return bytes
}

const capOf = (fiber: AnyFiber, maxBytes?: number): number =>
  maxBytes ?? Number(fiber.getRef(HttpIncomingMessage.MaxBodySize) ?? DEFAULT_MAX_BYTES)

const tooLarge = (response: HttpClientResponse, max: number): Effect.Effect<never, HttpClientError.HttpClientError> => {
  const error = decodeError(response, `the body is over ${max} bytes: raise maxBodySize, or read it as a stream`)
  return Effect.fail(statusVerdict(response.status) === "failure" ? error : hopeless(error))
}

/** Counts the bytes as they come, since a length may be missing, or be that of a compressed body. */
export const collect = (
  response: HttpClientResponse,
  stream: Body["stream"],
  maxBytes: number | undefined
): Body["bytes"] =>
  Effect.withFiber((fiber) => {
    const max = capOf(fiber, maxBytes)
    const chunks: Array<Uint8Array> = []
    let size = 0
    const read = Stream.runForEachArray(stream, (more) => {
      for (const chunk of more) {
        size += chunk.length
        chunks.push(chunk)
      }
      return size <= max ? Effect.void : tooLarge(response, max)
    })
    return Effect.map(read, () => join(chunks, size))
  })

/** A transport stops at the length of a plain body, so a small one can take the client's own, quicker reader. */
const readAll = (response: HttpClientResponse, maxBytes: number | undefined): Body["bytes"] =>
  Effect.withFiber((fiber) => {
    const { headers } = response
    const max = capOf(fiber, maxBytes)
    const isPlain = headers["content-encoding"] === undefined && headers["transfer-encoding"] === undefined
    // That reader obeys `MaxBodySize`, whatever `maxBytes` says.
    return isPlain && Number(headers["content-length"]) <= Math.min(SMALL_BYTES, max, capOf(fiber))
      ? Effect.flatMap(
        response.arrayBuffer,
        (bytes) => bytes.byteLength <= max ? Effect.succeed(new Uint8Array(bytes)) : tooLarge(response, max)
      )
      : collect(response, streamOf(response), max)
  })

/** A denial whose body is cut off or times out would look like an outage, for which `lastGood` serves the old value. */
const noteDenial = ({ status }: HttpClientResponse, read: Body["bytes"]): Body["bytes"] =>
  status === 401 || status === 403 ? Effect.onError(read, () => Effect.withFiberSucceed(markDenied)) : read

/** Reads the whole body, so that the response no longer needs its connection. */
export const buffer = (
  response: HttpClientResponse,
  maxBytes: number | undefined
): Effect.Effect<HttpClientResponse, HttpClientError.HttpClientError> =>
  Effect.map(noteDenial(response, readAll(response, maxBytes)), (bytes) =>
    new GuardedResponse(response, {
      bytes: Effect.succeed(bytes),
      stream: bytes.length === 0 ? Stream.empty : Stream.succeed(bytes),
      upgrade: Effect.failSync(() => decodeError(response, "an upgrade needs ClientPolicy.protectStreaming"))
    }))
