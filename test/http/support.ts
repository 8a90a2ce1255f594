import { NodeHttpClient, NodeHttpServer } from "@effect/platform-node"
import { Context, Effect, Layer, Schedule } from "effect"
import { ClientPolicy } from "effect-bulkhead/http"
import { FetchHttpClient, HttpRouter, HttpServer } from "effect/http"
import * as Http from "node:http"
import type { AddressInfo } from "node:net"

export const clients = [
  ["fetch", FetchHttpClient.layer],
  ["node", NodeHttpClient.layerNodeHttpOptions({ keepAlive: true })]
] as const

/** Both under the type of the one that needs a Scope, so that one test serves both. */
export const adapters = {
  protect: ClientPolicy.protect as typeof ClientPolicy.protectStreaming,
  protectStreaming: ClientPolicy.protectStreaming
}

/** Waits until `test` holds. */
export const until = <A, E, R>(read: Effect.Effect<A, E, R>, test: (value: A) => boolean) =>
  Effect.repeat(read, { until: test, schedule: Schedule.spaced(2) }).pipe(Effect.timeout("50 seconds"), Effect.orDie)

export const eventually = (test: () => boolean) => until(Effect.sync(test), Boolean)

/** A plain Node server that counts for itself. `respond` is told the request's number, from 1. */
export const upstream = Effect.fnUntraced(
  function*(respond: (response: Http.ServerResponse, number: number, request: Http.IncomingMessage) => unknown) {
    const seen = { url: "", requests: 0, connections: 0, open: new Set<Http.ServerResponse>(), peak: 0 }
    const server = Http.createServer((request, response) => {
      seen.peak = Math.max(seen.peak, seen.open.add(response).size)
      response.on("close", () => seen.open.delete(response))
      respond(response, ++seen.requests, request.resume())
    }).on("connection", () => seen.connections++)
    yield* Effect.acquireRelease(
      Effect.callback<void>((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void))),
      () => Effect.sync(() => server.close().closeAllConnections())
    )
    seen.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
    return seen
  }
)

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
