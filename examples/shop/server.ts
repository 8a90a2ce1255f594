import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Layer } from "effect"
import { StatusRoute } from "effect-bulkhead/http"
import { HttpRouter } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import { createServer, type Server } from "node:http"

/** They take no slot, so they answer when the shop is full. A public shop serves them on a private port. */
const Admin = Layer.merge(StatusRoute.layer(), PrometheusMetrics.layerHttp())

export const serve = <A, E, R>(routes: Layer.Layer<A, E, R>, port: number, server: Server = createServer()) =>
  HttpRouter.serve(Layer.merge(routes, Admin), { disableLogger: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layer(() => server, { host: "127.0.0.1", port }))
  )

/** Idle connections go before a Node server's 5 seconds are up, so that none is reused just as the server closes it. */
export const Client = NodeHttpClient.layerNodeHttpOptions({ keepAlive: true, timeout: 4000 })
