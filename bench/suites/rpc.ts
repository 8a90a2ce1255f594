// Rpc over loopback. Each contender's process has both ends, so the figures include the other end's work.
import { NodeHttpClient, NodeHttpServer } from "@effect/platform-node"
import * as NodeWS from "@effect/platform-node/NodeWS"
import { Context, Effect, Layer, Schema, type Scope, Stream } from "effect"
import { Dependency } from "effect-bulkhead"
import { ClientPolicy } from "effect-bulkhead/http"
import { RpcPolicy } from "effect-bulkhead/rpc"
import { HttpRouter, HttpServer } from "effect/http"
import { Rpc, RpcClient, RpcGroup, RpcSerialization, RpcServer } from "effect/rpc"
import { Socket } from "effect/socket"
import { createServer } from "node:http"
import { effectTrial, type Load } from "../harness/callers.ts"
import type { Case } from "../harness/suite.ts"

const policies = { timeout: "10 seconds", bulkhead: { limit: 100 }, breaker: {} } as const

class Api extends Dependency.Service<Api>()("api", policies) {}

class Stock extends Dependency.Service<Stock>()("stock", { ...policies, retry: { times: 2 } }) {}

const Rpcs = RpcGroup.make(
  Rpc.make("Count", { payload: { sku: Schema.String }, success: Schema.Int }),
  Rpc.make("Watch", { success: Schema.Int, stream: true })
).middleware(RpcPolicy.Middleware)

const Handlers = Rpcs.toLayer({ Count: () => Effect.succeed(7), Watch: () => Stream.rechunk(Stream.range(1, 20), 1) })

type Protocol = "http" | "websocket"

type Client = RpcClient.FromGroup<typeof Rpcs, unknown>

interface Sides {
  readonly server?: RpcPolicy.ServerOptions
  readonly client?: RpcPolicy.ClientOptions
  readonly transform?: true
}

const serve = (protocol: Protocol, { server }: Sides) =>
  RpcServer.layerHttp({ group: Rpcs, path: "/", protocol }).pipe(
    Layer.provide(
      server === undefined
        ? Layer.merge(Layer.succeed(RpcPolicy.Middleware, (handler) => handler), Handlers)
        : Layer.provide(RpcPolicy.layer(Rpcs, Api, server), Handlers)
    ),
    (routes) => HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }),
    Layer.provideMerge(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })),
    Layer.build,
    Effect.map((context) => HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address))
  )

const connect = Effect.fnUntraced(function*(protocol: Protocol, sides: Sides) {
  const url = yield* serve(protocol, sides)
  const transform = sides.transform && { transformClient: ClientPolicy.transform(yield* Stock) }
  const layer = protocol === "http"
    ? Layer.provide(
      RpcClient.layerProtocolHttp({ url, ...transform }),
      NodeHttpClient.layerNodeHttpOptions({ keepAlive: true })
    )
    : RpcClient.layerProtocolSocket().pipe(
      Layer.provide(Socket.layerWebSocket(url.replace("http", "ws"))),
      Layer.provide(NodeWS.layerWebSocketConstructor)
    )
  const client: Effect.Effect<Client, never, Stock | RpcClient.Protocol | Scope.Scope> = sides.client === undefined
    ? RpcClient.make(Rpcs)
    : RpcPolicy.makeClient(Rpcs, Stock, sides.client)
  return yield* Effect.provide(client, yield* Layer.build(layer))
})

const rpcCase = (
  title: string,
  protocol: Protocol,
  load: Load,
  call: (client: Client) => Effect.Effect<unknown, unknown>
): Case => {
  const trial = (sides: Sides) =>
    effectTrial(
      load,
      Effect.map(connect(protocol, sides), (client) => () => call(client)),
      Layer.mergeAll(Api.layer, Stock.layer, RpcSerialization.layerNdjson)
    )
  return {
    name: `Rpc over ${title}, ${load.callers} callers`,
    unit: "ns/call",
    contenders: {
      "bare client and server": trial({}),
      "RpcPolicy.makeClient": trial({ client: {} }),
      "RpcPolicy.layer": trial({ server: {} }),
      "both, with propagate, trustCaller": trial({ client: { propagate: true }, server: { trustCaller: true } }),
      ...protocol === "http" && { "ClientPolicy.transform": trial({ transform: true }) }
    }
  }
}

const count = (client: Client) => client.Count({ sku: "tea" })

export const cases: ReadonlyArray<Case> = [
  rpcCase("a WebSocket", "websocket", { calls: 2400, callers: 8 }, count),
  rpcCase("HTTP", "http", { calls: 400, callers: 8 }, count),
  rpcCase(
    "a WebSocket, streams of 20",
    "websocket",
    { calls: 160, callers: 8 },
    (client) => Stream.runDrain(client.Watch())
  )
]
