import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import { type AnyFiber, clockOf, nowOn } from "../../internal/runtime/clock.ts"
import { type Timer, Timers } from "../../internal/runtime/Timers.ts"

/** In the default 30 seconds, this is about 4 kbit/s: slower than any real link. */
const MIN_BYTES = 16 * 1024

/** The parts of Node's `IncomingMessage` that are used here. The requests of other servers have no `complete`. */
interface Incoming {
  readonly complete?: boolean
  readonly readableFlowing: boolean | null
  readonly readableLength: number
  readonly socket: { readonly bytesRead: number }
  destroy(): unknown
}

/** The handler has begun to read, and has taken all that has come. */
const isWaitingFor = (incoming: Incoming): boolean => incoming.readableFlowing !== null && incoming.readableLength === 0

/** Cuts off the clients that keep a handler, and so its permit, waiting for a body that they send too slowly. */
export class UploadGuard {
  private readonly millis: number
  private readonly timers = new Timers<() => void>((check) => check())

  constructor(millis: number) {
    this.millis = millis
  }

  watch<A, E, R>({ headers, source }: HttpServerRequest, handler: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const incoming = source as Incoming
    const hasBody = headers["content-length"] !== undefined || headers["transfer-encoding"] !== undefined
    if (incoming.complete !== false || !hasBody) return handler
    return Effect.acquireUseRelease(
      Effect.withFiberSucceed((fiber) => this.start(incoming, fiber)),
      () => handler,
      (stop) => Effect.sync(stop)
    )
  }

  /** Looks twice in each period, and cuts off a client that was being waited for at three looks in a row. */
  private start(incoming: Incoming, fiber: AnyFiber): () => void {
    const clock = clockOf(fiber)
    let timer: Timer<() => void> | undefined
    let bytesBefore = 0
    let looks = 0
    const lookLater = () => timer = this.timers.set(fiber, clock, nowOn(clock) + this.millis / 2, look)
    const look = (): void => {
      timer = undefined
      if (incoming.complete === true) return
      const bytes = incoming.socket.bytesRead
      if (!isWaitingFor(incoming)) looks = 0
      else if (looks === 0 || bytes - bytesBefore >= MIN_BYTES) [looks, bytesBefore] = [1, bytes]
      else if (++looks === 3) return void incoming.destroy()
      lookLater()
    }
    lookLater()
    return () => timer?.cancel()
  }
}
