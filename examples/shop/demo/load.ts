// The load driver. None of this is part of the shop.
import { Clock, Context, Effect, FiberSet, Layer } from "effect"
import { HttpClient, type HttpClientRequest, HttpServer } from "effect/http"
import { Client } from "../server.ts"

const now = Effect.map(Clock.monotonicTimeNanos, (nanos) => Number(nanos) / 1e6)

/**
 * Starts `send` at an even rate, whether or not earlier ones have ended, and then waits for them all. `send` is told
 * when it was due, in milliseconds from the start, and can ask how long ago that was.
 */
export const openLoop = Effect.fnUntraced(function*<R>(
  { rate, seconds }: { readonly rate: number; readonly seconds: number },
  send: (dueAt: number, sinceDue: Effect.Effect<number>) => Effect.Effect<unknown, never, R>
) {
  const running = yield* FiberSet.make()
  const start = yield* now
  for (let index = 0; index < rate * seconds; index++) {
    const dueAt = index * 1000 / rate
    const sinceDue = Effect.map(now, (time) => time - start - dueAt)
    const early = -(yield* sinceDue)
    if (early > 0) yield* Effect.sleep(early)
    yield* FiberSet.run(running, send(dueAt, sinceDue))
  }
  yield* Effect.raceFirst(FiberSet.join(running), FiberSet.awaitEmpty(running)).pipe(Effect.orDie)
}, Effect.scoped)

/** A status of 0 means that no whole answer came. */
export interface Answer {
  readonly status: number
  readonly text: string
}

/** Builds a shop in the current Scope, and returns its URL and a client for it with connections of its own. */
export const open = Effect.fnUntraced(function*<A, E, R>(shop: Layer.Layer<A | HttpServer.HttpServer, E, R>) {
  const context = yield* Layer.build(shop)
  const url = HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address)
  const client = Context.get(yield* Layer.build(Layer.fresh(Client)), HttpClient.HttpClient)
  const send = (request: HttpClientRequest.HttpClientRequest): Effect.Effect<Answer> =>
    client.execute(request).pipe(
      Effect.flatMap(({ status, text }) => Effect.map(text, (text) => ({ status, text }))),
      Effect.orElseSucceed(() => ({ status: 0, text: "" }))
    )
  return { context, url, send }
})
