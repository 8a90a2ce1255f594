import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpMethod from "effect/http/HttpMethod"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Scope from "effect/Scope"
import { holdInScope, Repeat, unenforcedWithin } from "../../internal/extension/calls.ts"
import { failureOf } from "../../internal/extension/errors.ts"
import { hasTimeLimit } from "../../internal/extension/remote.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import { ClientMistake, isFault, judgeCause, ServerFault, type Site } from "./answer.ts"
import type { Crowding } from "./Crowding.ts"
import { isExempt } from "./exempt.ts"
import type { Route } from "./hops.ts"
import { isIdempotentMethod } from "./idempotence.ts"
import { watchPipelined } from "./pipelining.ts"
import { answerProblem } from "./problems.ts"
import { isAwaitedUnwatched, type StallGuard } from "./sending.ts"
import type { UploadGuard } from "./UploadGuard.ts"

type Response = HttpServerResponse.HttpServerResponse

/** Unlike `Work.hold`, it never reads as stuck: the client is still there. */
const holdWhileSending = holdInScope("serving")

export type Handler<E, R> = Effect.Effect<Response, E, R | HttpServerRequest | Scope.Scope>

/** What keeps a slow client from holding a permit, and a handler that never waits from slipping past the limit. */
export interface Guards {
  readonly crowding: Crowding
  readonly stalls: StallGuard
  readonly uploads: UploadGuard
}

/** Runs a handler under its policy, and keeps the permits until the request's Scope closes after the last byte. */
export const admit = <E, R>(
  handler: Handler<E, R>,
  route: Route,
  { crowding, stalls, uploads }: Guards,
  site: Site | undefined
): Handler<E, R> =>
  // A client that has gone leaves the queue even if its route, once started, cannot be interrupted.
  Effect.interruptibleMask((restore) =>
    Effect.withFiber((caller) => {
      const context = caller.context as Context.Context<HttpServerRequest | Scope.Scope>
      const unenforced = unenforcedWithin(caller)
      let isEnforced = true
      const request = Context.get(context, HttpServerRequest)
      if (isExempt(context, request)) return restore(handler)
      watchPipelined(request)
      crowding.arrived()
      let started = false
      const handle = (fiber: AnyFiber) => {
        started = true
        isEnforced = unenforced(fiber) === undefined
        const timed = crowding.time(fiber)
        const watched = !isEnforced || hasTimeLimit(fiber) ? restore(handler) : uploads.watch(request, restore(handler))
        return Effect.matchCauseEffect(Effect.provideService(watched, Repeat, undefined), {
          onSuccess: (response) => {
            timed?.()
            return Effect.andThen(
              isAwaitedUnwatched(request.method, response) ? Effect.void : holdWhileSending,
              isFault(response.status) ? Effect.fail(new ServerFault(request, response)) : Effect.succeed(response)
            )
          },
          onFailure: (cause) => {
            timed?.()
            return judgeCause(cause, site)
          }
        })
      }
      const work = Effect.withFiber((fiber) => crowding.before(fiber, handle))
      const send = (response: Response) =>
        isEnforced ? stalls.watch(response, Context.get(context, Scope.Scope)) : Effect.succeed(response)
      // Only a read can run twice, and not one that takes over its connection.
      const repeat = HttpMethod.hasBody(request.method) || request.headers.upgrade !== undefined
        ? "never"
        : "concurrently"
      return Effect.matchCauseEffect(route(request, work, repeat), {
        onSuccess: (answer): Handler<E, R> =>
          answer instanceof ClientMistake ? Effect.failCause(answer.cause) : send(answer),
        onFailure: (cause): Handler<E, R> => {
          const error = failureOf(cause)?.error
          return error instanceof ServerFault
            ? send(error.response!)
            : answerProblem(cause as Cause.Cause<E>, !started || isIdempotentMethod(request.method))
        }
      })
    })
  )
