import type * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpEffect from "effect/http/HttpEffect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type AnyFiber, clockOf, nowOn } from "../../internal/runtime/clock.ts"
import { type Timer, Timers } from "../../internal/runtime/Timers.ts"
import * as Work from "../../Work.ts"

// A permit lasts while the response is sent, so a client that stops reading must not be able to keep it. A server asks
// a Stream for more only once the socket has taken the last piece, which makes the time between two pulls a measure of
// the client alone. Long bodies of other kinds are sent as Streams for that reason.

type Response = HttpServerResponse.HttpServerResponse
type Bytes = Stream.Stream<Uint8Array, unknown>

/** The most that is written at once. A body that fits goes out in one write, and is then the socket's to send. */
const PIECE = 256 * 1024

/** A Node `Readable`, as in a file response. */
interface Readable extends AsyncIterable<Uint8Array> {
  destroy(): unknown
}

const isReadable = (raw: unknown): raw is Readable =>
  Predicate.hasProperty(raw, Symbol.asyncIterator) && Predicate.hasProperty(raw, "destroy")

const isLong = (body: HttpBody.HttpBody): boolean =>
  body._tag === "Stream" || body._tag === "FormData" ||
  (body._tag === "Uint8Array" && body.contentLength > PIECE) ||
  (body._tag === "Raw" && isLongRaw(body.body))

const isLongRaw = (raw: unknown): boolean =>
  raw instanceof ReadableStream || isReadable(raw) ||
  ((raw instanceof Uint8Array || typeof raw === "string") && raw.length > PIECE)

/** A short body is the socket's to send, but Node's server waits for some, without limit if the client does not read. */
export const isAwaitedUnwatched = (method: string, { body }: Response): boolean =>
  method === "HEAD" || (body._tag === "Raw" && !isLongRaw(body.body))

/** Encodes a form here, as the server would, so that its bytes can be watched. */
const withoutForm = (response: Response): Response => {
  if (response.body._tag !== "FormData") return response
  const { body, headers } = new globalThis.Response(response.body.formData)
  return HttpServerResponse.setBody(response, HttpBody.raw(body, { contentType: headers.get("content-type")! }))
}

/** A source that is never read, because the client has gone, is closed with the request's Scope. */
const asStream = (body: HttpBody.HttpBody, scope: Scope.Scope): Effect.Effect<Bytes> => {
  if (body._tag === "Stream") return Effect.succeed(body.stream)
  const raw = (body as HttpBody.Raw | HttpBody.Uint8Array).body
  if (raw instanceof ReadableStream) {
    const cancel = Effect.ignore(Work.tryPromise(() => raw.cancel()))
    return Effect.as(
      Scope.addFinalizer(scope, cancel),
      Stream.fromReadableStream({ evaluate: () => raw, onError: identity })
    )
  }
  if (typeof raw === "string") return Effect.succeed(Stream.succeed(new TextEncoder().encode(raw)))
  if (!isReadable(raw)) return Effect.succeed(Stream.succeed(raw as Uint8Array))
  return Effect.as(Scope.addFinalizer(scope, Effect.sync(() => raw.destroy())), Stream.fromAsyncIterable(raw, identity))
}

/** Groups and cuts chunks into writes of at most `PIECE` bytes, last first. */
const writesOf = (chunks: ReadonlyArray<Uint8Array>): Array<Arr.NonEmptyArray<Uint8Array>> => {
  const writes: Array<Arr.NonEmptyArray<Uint8Array>> = []
  let room = -1
  const add = (piece: Uint8Array) => {
    if (piece.length <= room) writes.at(-1)!.push(piece)
    else {
      writes.push([piece])
      room = PIECE
    }
    room -= piece.length
  }
  for (const chunk of chunks) {
    if (chunk.length <= PIECE || !ArrayBuffer.isView(chunk)) add(chunk)
    else for (let at = 0; at < chunk.length; at += PIECE) add(chunk.subarray(at, at + PIECE))
  }
  return writes.reverse()
}

/** Cuts off the clients that take nothing of a response for `millis`. */
export class StallGuard {
  private readonly millis: number
  private readonly timers = new Timers<AnyFiber>((sender) => sender.interruptUnsafe())

  constructor(millis: number) {
    this.millis = millis
  }

  /** The body is changed at the last moment, so that other middleware sees the response as the handler made it. */
  watch(response: Response, scope: Scope.Scope): Effect.Effect<Response, never, HttpServerRequest> {
    if (!isLong(response.body)) return Effect.succeed(response)
    return HttpEffect.withPreResponseHandler(Effect.succeed(response), (_, made) => {
      if (!isLong(made.body)) return Effect.succeed(made)
      const final = withoutForm(made)
      return Effect.map(asStream(final.body, scope), (stream) =>
        final.pipe(
          HttpServerResponse.setBody(HttpBody.stream(this.paced(stream))),
          HttpServerResponse.setHeaders(final.headers)
        ))
    })
  }

  private paced(stream: Bytes): Bytes {
    return Stream.transformPull(stream, (pull, scope) => {
      let writes: Array<Arr.NonEmptyArray<Uint8Array>> = []
      let timer: Timer<AnyFiber> | undefined
      const disarm = () => {
        timer?.cancel()
        timer = undefined
      }
      const handOver = Effect.withFiberSucceed((sender) => {
        const clock = clockOf(sender)
        timer = this.timers.set(sender, clock, nowOn(clock) + this.millis, sender)
        return writes.pop()!
      })
      const next = Effect.suspend(() => {
        disarm()
        return writes.length > 0 ? handOver : Effect.flatMap(pull, (chunks) => {
          writes = writesOf(chunks)
          return handOver
        })
      })
      return Effect.as(Scope.addFinalizer(scope, Effect.sync(disarm)), next)
    })
  }
}
