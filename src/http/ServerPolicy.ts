/**
 * Puts routes under a dependency or a policy, and turns rejections and timeouts into 503 and 504.
 *
 * @module
 */
import * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { CutShort } from "../internal/extension/errors.ts"
import { checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import type { Rejection } from "../Rejection.ts"
import { admit, type Handler } from "./internal/admit.ts"
import type { Site } from "./internal/answer.ts"
import { Crowding } from "./internal/Crowding.ts"
import { acrossHops, signalSpent } from "./internal/hops.ts"
import { isIdempotentMethod } from "./internal/idempotence.ts"
import { answerProblem } from "./internal/problems.ts"
import { StallGuard } from "./internal/sending.ts"
import * as source from "./internal/source.ts"
import { UploadGuard } from "./internal/UploadGuard.ts"

/** A policy, a dependency (its class or its service), or a function that picks a policy for each request. */
export type Source = source.Source<HttpServerRequest, HttpServerResponse>

/** The errors that are answered with 503 or 504. The last stands for those that cut work short, such as a lost lease. */
export type Answered = Rejection | Cause.TimeoutError | { readonly [CutShort]: true }

/** What `HttpApi` tells a middleware about the endpoint that it is around. */
export type { Site }

/** The options of `protect` and `layer`. */
export interface Options {
  /**
   * A client that takes nothing of its response for this long is disconnected. Default: 30 seconds.
   *
   * It is the time for one write of at most 256 KiB. A body of up to that size counts as sent once the socket has it.
   */
  readonly sendTimeout?: Duration.Input | undefined
  /**
   * On a route with no timeout, a client that keeps its handler waiting and uploads less than 16 KiB in this long is
   * disconnected. Default: 30 seconds.
   */
  readonly receiveTimeout?: Duration.Input | undefined
  /**
   * Takes the deadline, priority and key that a client sends. Only for clients that you trust. Default: `false`.
   *
   * The deadline is the shortest of `grpc-timeout`, `connect-timeout-ms` and `x-envoy-expected-rq-timeout-ms`. It
   * covers the wait in the queue and the handler, or for a streamed answer its beginning. The priority and key come
   * from `baggage`, and apply as with `Execution.with`, so a route's own `with` takes precedence.
   *
   * It ignores a time that is malformed or over a day, an unknown priority, a key that is empty or over 256 characters,
   * and a `baggage` of over 8,192 bytes.
   *
   * The priority and key last through a streamed body.
   */
  readonly trustCaller?: boolean | undefined
}

const optionsSchema = Schema.Struct({
  sendTimeout: Schema.optional(F.positiveDuration),
  receiveTimeout: Schema.optional(F.positiveDuration),
  trustCaller: Schema.optional(F.flag)
})

/**
 * Middleware that runs a handler under a policy, and holds its permit until the response has been sent. It is also an
 * `HttpApiMiddleware`, for a group or an endpoint of an `HttpApi`.
 *
 * Put it around the whole handler, since its own 503 tells the client that nothing ran. A client that disconnects
 * leaves the queue at once, and its handler is interrupted unless the route is `uninterruptible`. An upgrade ends the
 * route's timeout, and the socket keeps the permit.
 *
 * A 503 or 504 has an `application/problem+json` body with a fixed text. `Retry-After` is the rejection's own
 * `retryAfter`, or else 1 second. A streamed body starts after its status has been chosen, so a rejection inside it
 * just closes the connection: make that dependency the route's policy, or add a fallback.
 *
 * A route's breaker goes by the status that the client gets. A 4xx, 501 or 505 is never a failure. Any other 5xx is,
 * unless the handler failed with an error whose verdict is an answer or throttled. The 503 for a rejection is ignored,
 * so that one full dependency cannot shut its callers' other routes. `isFailure` and fallbacks see a returned 5xx as an
 * `HttpServerError` with that `response`. Middleware that turns your own errors into a 4xx has to run inside the
 * policy.
 *
 * A route's retry or hedge runs the handler again only for GET, HEAD, OPTIONS and TRACE, and never for an upgrade. A
 * response that the handler returned is never retried.
 *
 * When handlers that never wait have kept the event loop busy for about 100 ms, a route's bulkhead also counts the
 * requests that have already arrived, and refuses those beyond its limit and queue. Handlers that take under half a
 * millisecond are left alone.
 *
 * @example
 * HttpRouter.add("GET", "/search", search.pipe(ServerPolicy.protect(Search)))
 * Layer.effect(SearchLimit, Search.useSync(ServerPolicy.protect))
 */
export const protect = <S extends Source>(policy: S, options: Options = {}): <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  site?: Site
) => Effect.Effect<
  HttpServerResponse,
  Exclude<source.ErrorsOf<S, E>, Answered>,
  R | source.ServicesOf<S> | HttpServerRequest | Scope.Scope
> => {
  const { receiveTimeout = 30_000, sendTimeout = 30_000 } = checkNow("ServerPolicy", optionsSchema, options)
  const route = acrossHops(source.chooser(policy), options.trustCaller)
  const guards = {
    crowding: new Crowding(),
    stalls: new StallGuard(sendTimeout),
    uploads: new UploadGuard(receiveTimeout)
  }
  return (handler, site) => admit(handler, route, guards, site) as never
}

const UNUSED = "ServerPolicy.layer protects no route. Give it to the routes' layer, or to HttpApiBuilder.layer, with " +
  "Layer.provide: merged beside them, it does nothing. For one HttpApi group or endpoint, use ServerPolicy.protect as " +
  "an HttpApiMiddleware."

/**
 * `protect` for every route that this layer is provided to. They share the policy's limit. A server in which it
 * reaches no route fails to start.
 *
 * @example
 * Layer.mergeAll(Products, Accounts).pipe(Layer.provide(ServerPolicy.layer(Storefront)))
 */
export const layer = <S extends Source>(policy: S, options?: Options): Layer.Layer<
  HttpRouter.Request.From<"Error", Answered>,
  never,
  | HttpRouter.HttpRouter
  | HttpRouter.Request.From<"Requires", source.ServicesOf<S>>
  | HttpRouter.Request.From<"Error", Exclude<source.ErrorsOf<S, never>, Answered>>
> => {
  const guard = protect(policy, options) as <E>(handler: Handler<E, never>) => Handler<E, never>
  // Fresh, so that a right use of this layer does not hide a wrong one.
  return Layer.fresh(Layer.suspend(() => {
    let routes = 0
    // A router applies its global middleware once all its routes have been added.
    const verify = HttpRouter.middleware((router) => {
      if (routes === 0) throw new Cause.IllegalArgumentError(UNUSED)
      return router
    }, { global: true })
    return Layer.merge(HttpRouter.middleware((handler) => (routes++, guard(handler))).layer, verify)
  })) as never
}

/** Answers the rejections and timeouts of every route of a router, including the routes that have no policy. */
export const layerProblems: Layer.Layer<never, never, HttpRouter.HttpRouter> = HttpRouter.middleware(
  (handler) =>
    Effect.catchCause(
      signalSpent(handler),
      (cause) => HttpServerRequest.use(({ method }) => answerProblem(cause, isIdempotentMethod(method)))
    ),
  { global: true }
)
