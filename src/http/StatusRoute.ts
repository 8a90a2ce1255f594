/**
 * `Status.snapshot` over HTTP.
 *
 * @module
 */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Status from "../Status.ts"
import { addExempt } from "./internal/exempt.ts"
import { redact } from "./internal/redact.ts"

const headers = { "cache-control": "no-store" }

/** The options of `layer`. */
export interface Options {
  /** Default: `"/status"`. */
  readonly path?: HttpRouter.PathInput | undefined
  /** Shows keys and guards' text options, which are often tenants, addresses or tokens. Default: `false`. */
  readonly showKeys?: boolean | undefined
  /** Gives the text of each compartment's last error, which can quote a query or a URL. Default: `false`. */
  readonly showErrors?: boolean | undefined
}

/**
 * Adds a read-only route that answers with every live compartment, as JSON. It answers 200 even when they are degraded,
 * since a restart does not cure a sick dependency. It shows internal names, so keep it from the public.
 * No `ServerPolicy` limits it, so it answers under overload.
 *
 * @example
 * HttpRouter.serve(Layer.mergeAll(StatusRoute.layer(), PrometheusMetrics.layerHttp()))
 */
export const layer = (options: Options = {}): Layer.Layer<never, never, HttpRouter.HttpRouter> =>
  Layer.effectDiscard(addExempt(HttpRouter.route(
    "GET",
    options.path ?? "/status",
    Effect.map(Status.snapshot, ({ compartments, health }) =>
      HttpServerResponse.jsonUnsafe(
        { health, compartments: compartments.map((each) => redact(each, options)) },
        { headers }
      ))
  )))
