import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpEffect from "effect/http/HttpEffect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Execution from "../../Execution.ts"
import { Repeat } from "../../internal/extension/calls.ts"
import {
  type Apply,
  elementsWithin,
  Incoming,
  OnSpent,
  readWhose,
  SHOULD_RETRY
} from "../../internal/extension/remote.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"

// A server's part in a call that crosses services.

const forbidRetry: HttpEffect.PreResponseHandler = (_, response) =>
  Effect.succeed(response.status >= 500 ? HttpServerResponse.setHeader(response, SHOULD_RETRY, "false") : response)

/** The header is set at the last moment, so it is there however the handler's error became a response. */
const forbidOnce = (context: Context.Context<never>): () => void => {
  let isSet = false
  return () => {
    if (!isSet) HttpEffect.appendPreResponseHandlerUnsafe(context, forbidRetry)
    isSet = true
  }
}

/** For routes that may have no policy: a 5xx that follows spent retries tells the client not to retry. */
export const signalSpent = <A, E, R>(handler: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.updateContext(handler, (context: Context.Context<R>) => Context.add(context, OnSpent, forbidOnce(context)))

/** An `Upgrade` header is not enough, or any client could lift a route's timeout. */
const watchUpgrade = (request: HttpServerRequest, onUpgrade: () => void): HttpServerRequest =>
  new Proxy(request, {
    get: (_, key) =>
      key === "upgrade"
        ? Effect.tap(request.upgrade, () => Effect.sync(onUpgrade))
        : key === "modify"
        ? (options: Parameters<HttpServerRequest["modify"]>[0]) => watchUpgrade(request.modify(options), onUpgrade)
        : Reflect.get(request, key)
  })

/** An upgrade is the route's answer, so its timeout ends there. The socket keeps the permit. */
const untilUpgraded = <A, E, R>(work: Effect.Effect<A, E, R>, caller: AnyFiber): Effect.Effect<A, E, R> => {
  const elementsOf = elementsWithin(caller)
  return Effect.withFiber((fiber) => {
    const elements = elementsOf(fiber)
    const request = watchUpgrade(Context.getUnsafe(fiber.context, HttpServerRequest), () => elements.give())
    return Effect.provideService(work, HttpServerRequest, request)
  })
}

/** A streamed body runs after its handler has ended, and its calls are the same caller's. */
const claimBody = <A>(answer: A, { headers }: HttpServerRequest): A => {
  if (!HttpServerResponse.isHttpServerResponse(answer) || answer.body._tag !== "Stream") return answer
  const whose = readWhose(headers)
  if (whose === undefined) return answer
  const body = HttpBody.stream(Execution.with(whose).stream(answer.body.stream))
  return HttpServerResponse.setHeaders(HttpServerResponse.setBody(answer, body), answer.headers) as A
}

/** Runs a request's handler under its route's policies. `repeat` says whether they may run it again. */
export type Route = <A, E, R>(
  request: HttpServerRequest,
  handler: Effect.Effect<A, E, R>,
  repeat: Repeat
) => Effect.Effect<A, E, R>

/** Adds to a route's policies what its callers say, if they are trusted, and what they need to be told. */
export const acrossHops = (
  choose: (request: HttpServerRequest) => Apply,
  trustCaller: boolean | undefined
): Route => {
  const incoming = trustCaller === true ? new Incoming() : undefined
  return (request, handler, repeat) =>
    Effect.withFiber((caller) => {
      const forbid = forbidOnce(caller.context)
      let started = false
      let spent = false
      const claimed = incoming === undefined ? handler : Effect.map(handler, (answer) => claimBody(answer, request))
      const work = Effect.suspend(() => (started = true, claimed))
      const guarded = choose(request)(request.headers.upgrade === undefined ? work : untilUpgraded(work, caller))
      const onSpent = () => {
        // Before the handler starts it is the route's own breaker, and another replica may do better.
        if (!started) return
        spent = true
        forbid()
      }
      // The route's own retry would multiply the attempts as much as its client's.
      const context = Context.add(Context.add(caller.context, OnSpent, onSpent), Repeat, () => spent ? "never" : repeat)
      return Effect.updateContext(incoming?.around(request.headers, guarded) ?? guarded, () => context as never)
    })
}
