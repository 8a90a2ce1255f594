import * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { markDenied } from "../../internal/extension/calls.ts"
import { statusVerdict } from "../../internal/extension/errors.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { type Body, GuardedResponse } from "./GuardedResponse.ts"
import { nodeRequestOf, wasRead } from "./transport.ts"
import { hopeless } from "./verdict.ts"

/** Far above an API's answer, and small enough that a full bulkhead of them fits in memory. */
const DEFAULT_MAX_BYTES = 16 * 1024 * 1024

/** The reader of `fetch` copies a body twice. Past this size, that costs more than a Stream does. */
const SHORT_BYTES = 1024 * 1024

export const hasNoBody = ({ headers, request, status }: HttpClientResponse): boolean =>
  request.method === "HEAD" || status === 204 || status === 205 || status === 304 || headers["content-length"] === "0"

export const decodeError = (response: HttpClientResponse, description: string): HttpClientError.HttpClientError =>
  new HttpClientError.HttpClientError({
    reason: new HttpClientError.DecodeError({ request: response.request, response, description })
  })

/** A body that was read has left only the client's copy. For a missing one, fetch fails where Node's is empty. */
export const streamOf = (response: HttpClientResponse): Body["stream"] =>
  wasRead(response)
    ? Stream.fromEffect(Effect.map(response.arrayBuffer, (buffer) => new Uint8Array(buffer)))
    : Stream.catchIf(response.stream, (error) => error.reason._tag === "EmptyBodyError", () => Stream.empty)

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

/** A transport stops at the length of a plain body. */
const isKnownToFit = ({ headers }: HttpClientResponse, max: number): boolean =>
  headers["content-encoding"] === undefined && headers["transfer-encoding"] === undefined &&
  Number(headers["content-length"]) <= max

/** Node's client is the only one whose own reader counts the bytes as they come, against `MaxBodySize`. */
const cappedByNode = (response: HttpClientResponse, max: number): HttpClientResponse["arrayBuffer"] =>
  response.arrayBuffer.pipe(
    Effect.provideService(HttpIncomingMessage.MaxBodySize, ByteSize.bytes(Math.min(max, Number.MAX_SAFE_INTEGER))),
    Effect.catchIf(({ reason }) => Predicate.isTagged(reason.cause, "MaxBytesError"), () => tooLarge(response, max))
  )

/** Takes the client's own reader where that is quicker than a Stream, and cannot run past the cap. */
const readAll = (response: HttpClientResponse, maxBytes: number | undefined): Body["bytes"] =>
  Effect.withFiber((fiber) => {
    const max = capOf(fiber, maxBytes)
    // That reader may obey `MaxBodySize`, whatever `maxBytes` says.
    const fits = isKnownToFit(response, Math.min(SHORT_BYTES, max, capOf(fiber)))
    if (!fits && nodeRequestOf(response) === undefined) return collect(response, streamOf(response), max)
    return Effect.flatMap(
      fits ? response.arrayBuffer : cappedByNode(response, max),
      (bytes) => bytes.byteLength <= max ? Effect.succeed(new Uint8Array(bytes)) : tooLarge(response, max)
    )
  })

/** A denial whose body is cut off or times out would look like an outage, for which `lastGood` serves the old value. */
const noteDenial = ({ status }: HttpClientResponse, read: Body["bytes"]): Body["bytes"] =>
  status === 401 || status === 403 ? Effect.onError(read, () => Effect.withFiberSucceed(markDenied)) : read

class InMemory implements Body {
  private readonly response: HttpClientResponse
  private readonly whole: Uint8Array<ArrayBuffer>

  constructor(response: HttpClientResponse, whole: Uint8Array<ArrayBuffer>) {
    this.response = response
    this.whole = whole
  }

  get bytes(): Body["bytes"] {
    return Effect.succeed(this.whole)
  }

  get stream(): Body["stream"] {
    return this.whole.length === 0 ? Stream.empty : Stream.succeed(this.whole)
  }

  get upgrade(): Body["upgrade"] {
    return Effect.failSync(() => decodeError(this.response, "an upgrade needs ClientPolicy.protectStreaming"))
  }
}

/** Reads the whole body, so that the response no longer needs its connection. */
export const buffer = (
  response: HttpClientResponse,
  maxBytes: number | undefined
): Effect.Effect<HttpClientResponse, HttpClientError.HttpClientError> =>
  Effect.map(
    noteDenial(response, readAll(response, maxBytes)),
    (bytes) => new GuardedResponse(response, new InMemory(response, bytes))
  )
