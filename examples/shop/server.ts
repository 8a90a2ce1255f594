import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Effect, Layer } from "effect"
import { StatusRoute } from "effect-bulkhead/http"
import { HttpRouter } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import { createServer } from "node:http"
import { Operations } from "./policies.ts"

/** They take no slot, so they answer when the shop is full. A public shop serves them on a private port. */
const Admin = Layer.merge(StatusRoute.layer(), PrometheusMetrics.layerHttp())

/** Built after the server, so it closes first: new requests are refused while running ones get 5 seconds to end. */
const DrainFirst = Layer.effectDiscard(Effect.addFinalizer(() => Operations.drain))

export const serve = <A, E, R>(routes: Layer.Layer<A, E, R>, port: number) =>
  DrainFirst.pipe(
    Layer.provide(HttpRouter.serve(Layer.merge(routes, Admin), { disableLogger: true })),
    Layer.provideMerge(
      NodeHttpServer.layer(createServer, { host: "127.0.0.1", port, gracefulShutdownTimeout: "1 second" })
    )
  )

/** Idle connections go before a Node server's 5 seconds are up, so that none is reused just as the server closes it. */
export const Client = NodeHttpClient.layerNodeHttpOptions({ keepAlive: true, timeout: 4000 })
