import { NodeHttpClient, NodeHttpServer } from "@effect/platform-node"
import { Context, Effect, Layer } from "effect"
import { Dependency, Policy } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { FetchHttpClient, HttpRouter, HttpServer } from "effect/http"
import { TestClock } from "effect/testing"
import { once } from "node:events"
import * as Http from "node:http"
import type { AddressInfo } from "node:net"
import { setTimeout } from "node:timers/promises"

export const clients = [
  ["fetch", FetchHttpClient.layer],
  ["node", NodeHttpClient.layerNodeHttpOptions({ keepAlive: true })]
] as const

/** Both under the type of the one that needs a Scope, so that one test serves both. */
export const adapters = {
  protect: ClientPolicy.protect as typeof ClientPolicy.protectStreaming,
  protectStreaming: ClientPolicy.protectStreaming
}

type Options = Pick<Dependency.Options, "timeout" | "breaker" | "retry" | "hedge" | "idempotent">

/** A dependency with room for 100 calls, which lasts for the Scope. */
export const dependency = Effect.fnUntraced(function*(options: Options) {
  class Api extends Dependency.Service<Api>()("api", { bulkhead: { limit: 100 }, ...options }) {}
  return Context.get(yield* Layer.build(Api.layer), Api)
})

/** Waits until `test` holds, in real time whatever the test's clock. */
export const until = Effect.fnUntraced(function*<A, E, R>(read: Effect.Effect<A, E, R>, test: (value: A) => boolean) {
  while (true) {
    const value = yield* read
    if (test(value)) return value
    yield* Effect.promise(() => setTimeout(2))
  }
})

export const eventually = (test: () => boolean) => until(Effect.sync(test), Boolean)

/** A plain Node server that counts for itself. `respond` is told the request's number, from 1. */
export const upstream = Effect.fnUntraced(
  function*(respond: (response: Http.ServerResponse, number: number, request: Http.IncomingMessage) => unknown) {
    const seen = { requests: 0, connections: 0, open: new Set<Http.ServerResponse>(), peak: 0 }
    const server = Http.createServer((request, response) => {
      seen.peak = Math.max(seen.peak, seen.open.add(response).size)
      response.on("close", () => seen.open.delete(response))
      respond(response, ++seen.requests, request.resume())
    }).on("connection", () => seen.connections++)
    const listen = (port: number) => Effect.promise(() => once(server.listen(port, "127.0.0.1"), "listening"))
    yield* Effect.acquireRelease(listen(0), () => Effect.sync(() => server.close().closeAllConnections()))
    const { port } = server.address() as AddressInfo
    return Object.assign(seen, {
      url: `http://127.0.0.1:${port}`,
      /** While it is not listening, connections are refused. */
      setListening: (listening: boolean) =>
        Effect.suspend((): Effect.Effect<unknown> =>
          listening === server.listening ? Effect.void : listening ? listen(port) : Effect.sync(() => server.close())
        )
    })
  }
)

/** The address of a server that has gone. */
export const deadUrl = Effect.scoped(Effect.map(upstream(() => {}), ({ url }) => url))

/** Runs an effect while the test's clock moves on a little at a time, as its real I/O allows. */
export const withTimePassing = <A, E, R>(effect: Effect.Effect<A, E, R>, stepMillis: number) =>
  Effect.raceFirst(effect, Effect.andThen(until(TestClock.adjust(stepMillis), () => false), Effect.never))

/** Serves routes on a free loopback port until the Scope closes, and returns the URL. */
export const serve = <A, E, R>(routes: Layer.Layer<A, E, R>) =>
  HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layer(Http.createServer, { host: "127.0.0.1", port: 0 })),
    Layer.build,
    Effect.map((context) => HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address))
  )

/** Sends a request on a connection of its own, which the test may leave unread or cut. */
export const open = (url: string, options: Http.RequestOptions = {}) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const request = Http.request(url, { agent: false, ...options }).on("error", () => {}).end()
      const head = new Promise<Http.IncomingMessage>((resolve) => request.on("response", resolve))
      return { head: Effect.promise(() => head), disconnect: Effect.sync(() => request.destroy()) }
    }),
    ({ disconnect }) => disconnect
  )

export const read = (response: Http.IncomingMessage) =>
  Effect.promise(async () => ({
    status: response.statusCode,
    headers: response.headers,
    text: Buffer.concat(await response.toArray()).toString()
  }))

export const call = (url: string, options?: Http.RequestOptions) =>
  Effect.scoped(Effect.flatMap(open(url, options), ({ head }) => Effect.flatMap(head, read)))

/** Blocks the event loop for 20 ms before the work, so that no timer can fire meanwhile. */
export const afterBlocking = Policy.make((work) =>
  Effect.suspend(() => {
    for (const end = performance.now() + 20; performance.now() < end;);
    return work
  })
)
