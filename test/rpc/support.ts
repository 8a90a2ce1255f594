import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as NodeWS from "@effect/platform-node/NodeWS"
import { Effect, Layer, Schema } from "effect"
import { RpcPolicy } from "effect-bulkhead/rpc"
import { Rpc, RpcClient, RpcGroup, RpcSerialization, RpcServer } from "effect/rpc"
import { Socket } from "effect/socket"
import { serve } from "../http/support.ts"

export class Problem extends Schema.TaggedError<Problem>()("Problem", {}) {}

export const Rpcs = RpcGroup.make(
  Rpc.make("Ask", { success: Schema.String, error: Problem }),
  Rpc.make("Watch", { success: Schema.Int, error: Problem, stream: true })
).middleware(RpcPolicy.Middleware)

export type Rpcs = RpcGroup.Rpcs<typeof Rpcs>

export type Transport = "http" | "websocket"

export const transports: ReadonlyArray<Transport> = ["http", "websocket"]

/** Handlers that are left out never answer. */
export const routes = <R>(
  protocol: Transport,
  policy: Layer.Layer<RpcPolicy.Middleware | Rpc.ToHandler<Rpcs>, never, R>,
  handlers: Partial<RpcGroup.HandlersFrom<Rpcs>>
) =>
  RpcServer.layerHttp({ group: Rpcs, path: "/", protocol }).pipe(
    Layer.provide(policy),
    Layer.provide(
      Rpcs.toLayer({ Ask: () => Effect.never, Watch: () => Effect.never, ...handlers } as never) as Layer.Layer<
        Rpc.ToHandler<Rpcs>
      >
    ),
    Layer.provide(RpcSerialization.layerNdjson)
  )

/** Gives a client its connection to `url`, until the Scope closes. */
export const connectedTo = (protocol: Transport, url: string) => <A, R>(client: Effect.Effect<A, never, R>) => {
  const layer = protocol === "http"
    ? RpcClient.layerProtocolHttp({ url }).pipe(Layer.provide(NodeHttpClient.layerNodeHttp))
    : RpcClient.layerProtocolSocket().pipe(
      Layer.provide(Socket.layerWebSocket(url.replace("http", "ws"))),
      Layer.provide(NodeWS.layerWebSocketConstructor)
    )
  return Effect.flatMap(
    Layer.build(Layer.fresh(Layer.provide(layer, RpcSerialization.layerNdjson))),
    (context) => Effect.provide(client, context)
  )
}

/** Starts a server, and returns the way to connect a client to it. */
export const start = <R>(...args: Parameters<typeof routes<R>>) =>
  Effect.map(serve(Layer.fresh(routes(...args))), (url) => connectedTo(args[0], url))
