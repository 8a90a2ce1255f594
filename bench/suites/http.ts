// Requests over loopback. Each contender's process has both ends, so the figures include the other end's work.
import { NodeHttpClient, NodeHttpServer } from "@effect/platform-node"
import * as cockatiel from "cockatiel"
import { Context, Deferred, Effect, Layer, Stream } from "effect"
import { Dependency } from "effect-bulkhead"
import { ClientPolicy, ServerPolicy } from "effect-bulkhead/http"
import { FetchHttpClient, HttpClient, HttpRouter, HttpServer, HttpServerResponse } from "effect/http"
import * as Http from "node:http"
import type { AddressInfo } from "node:net"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import type { Case, Trial } from "../harness/suite.ts"

const LIMIT = 8

class Api extends Dependency.Service<Api>()("api", {
  timeout: "10 seconds",
  bulkhead: { limit: LIMIT, queue: { size: 1000, maxWait: "Infinity" } },
  breaker: {},
  retry: { times: 2 }
}) {}

const peer = () =>
  cockatiel.wrap(
    cockatiel.retry(cockatiel.handleAll, { maxAttempts: 2 }),
    cockatiel.circuitBreaker(cockatiel.handleAll, {
      halfOpenAfter: 30_000,
      breaker: new cockatiel.CountBreaker({ threshold: 0.5, size: 100 })
    }),
    cockatiel.bulkhead(LIMIT, 1000),
    cockatiel.timeout(10_000, { strategy: cockatiel.TimeoutStrategy.Aggressive, abortOnReturn: false })
  )

const listen = (server: Http.Server) =>
  new Promise<string>((resolve) =>
    server.listen(0, "127.0.0.1", () => resolve(`http://127.0.0.1:${(server.address() as AddressInfo).port}`))
  )

const NodeClient = NodeHttpClient.layerNodeHttpOptions({ keepAlive: true })

type Send = (response: Http.ServerResponse, body: Buffer) => unknown

const withLength: Send = (response, body) => response.end(body)

const chunked: Send = (response, body) => response.writeHead(200, { "transfer-encoding": "chunked" }).end(body)

const clientCase = (title: string, bytes: number, load: Load, send = withLength): Case => {
  const body = Buffer.alloc(bytes, "x")
  const against = (trial: (url: string) => () => Promise<Trial>) => async () =>
    trial(await listen(Http.createServer((_, response) => send(response, body))))()
  type Get = (
    client: HttpClient.HttpClient,
    api: Api["Service"]
  ) => (url: string) => Effect.Effect<unknown, unknown, Api>
  const effect = (layer: Layer.Layer<HttpClient.HttpClient>, make: Get) =>
    against((url) =>
      effectTrial<never, HttpClient.HttpClient | Api>(
        load,
        Effect.gen(function*() {
          const get = make(yield* HttpClient.HttpClient, yield* Api)
          return () => get(url)
        }),
        Layer.merge(layer, Api.layer)
      )
    )
  const whole = <E, R>(client: HttpClient.HttpClient.With<E, R>) => (url: string) =>
    Effect.flatMap(client.get(url), (response) => response.arrayBuffer)
  const buffered: Get = (client) => whole(ClientPolicy.protect(Api)(client))
  const transformed: Get = (client, api) => whole(ClientPolicy.transform(api)(client))
  const drained = <E, R>(client: HttpClient.HttpClient.With<E, R>) => (url: string) =>
    Stream.runDrain(Stream.unwrap(Effect.map(client.get(url), ({ stream }) => stream)))
  const streaming: Get = (client) => drained(ClientPolicy.protectStreaming(Api)(client))
  return {
    name: `HTTP client, ${title}`,
    unit: "ns/call",
    contenders: {
      "protect, Node client": effect(NodeClient, buffered),
      "transform, Node client": effect(NodeClient, transformed),
      "bare Node client": effect(NodeClient, whole),
      "protectStreaming, Node client": effect(NodeClient, streaming),
      "bare Node client, as a Stream": effect(NodeClient, drained),
      "protect, fetch client": effect(FetchHttpClient.layer, buffered),
      "bare fetch client": effect(FetchHttpClient.layer, whole),
      "cockatiel around fetch": against((url) =>
        promiseTrial(load, () => {
          const policy = peer()
          return () => policy.execute(async ({ signal }) => (await fetch(url, { signal })).arrayBuffer())
        })
      )
    }
  }
}

const serverCase = (title: string, bytes: number, load: Load): Case => {
  const response = Effect.succeed(HttpServerResponse.uint8Array(Buffer.alloc(bytes, "x")))
  const serving = (
    handler: () => Effect.Effect<HttpServerResponse.HttpServerResponse, unknown, Api | HttpRouter.Provided>
  ) =>
    effectTrial(
      load,
      Effect.gen(function*() {
        const context = yield* Layer.build(
          HttpRouter.serve(HttpRouter.add("GET", "/", handler()), { disableLogger: true, disableListenLog: true }).pipe(
            Layer.provideMerge(NodeHttpServer.layer(Http.createServer, { host: "127.0.0.1", port: 0 }))
          )
        )
        const url = HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address)
        const agent = new Http.Agent({ keepAlive: true })
        return () =>
          Effect.callback<void>((resume) => {
            Http.get(
              url,
              { agent },
              (answer) =>
                answer.resume().on(
                  "end",
                  () => resume(answer.statusCode === 200 ? Effect.void : Effect.die(answer.statusCode))
                )
            )
          })
      }),
      Api.layer
    )
  return {
    name: `HTTP server, ${title}`,
    unit: "ns/call",
    contenders: {
      "ServerPolicy": serving(() => ServerPolicy.protect(Api)(response)),
      "bare route": serving(() => response),
      "cockatiel around the handler": serving(() => {
        const policy = peer()
        // Like ServerPolicy, it keeps its slot until the response has been sent. It does not watch for stalled clients.
        return Effect.gen(function*() {
          const sent = Deferred.makeUnsafe<void>()
          yield* Effect.addFinalizer(() => Deferred.succeed(sent, undefined))
          return yield* Effect.callback<HttpServerResponse.HttpServerResponse>((resume) => {
            const work = Effect.flatMap(response, (answer) => (resume(Effect.succeed(answer)), Deferred.await(sent)))
            policy.execute(({ signal }) => Effect.runPromise(work, { signal })).catch((error) =>
              resume(Effect.die(error))
            )
          })
        })
      })
    }
  }
}

const usual = (make: typeof serverCase) => [
  make("1 KB, 8 callers", 1000, { calls: 1600, callers: 8 }),
  make("1 KB, 80 callers", 1000, { calls: 1600, callers: 80 }),
  // V8 collects after some tens of megabytes of buffers. A short round would depend on where that falls.
  make("1 MB, 8 callers", 1_000_000, { calls: 240, callers: 8 })
]

export const cases: ReadonlyArray<Case> = [
  ...usual(clientCase),
  clientCase("30 KB chunked, 8 callers", 30_000, { calls: 1600, callers: 8 }, chunked),
  ...usual(serverCase)
]
