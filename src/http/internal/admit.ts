import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpMethod from "effect/http/HttpMethod"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Scope from "effect/Scope"
import { failureOf } from "../../internal/kernel/outcome.ts"
import { Repeat } from "../../internal/kernel/Repeat.ts"
import * as Work from "../../Work.ts"
import { ClientMistake, judgeCause, ServerFault, type Site } from "./answer.ts"
import { isIdempotentMethod } from "./idempotence.ts"
import { answerProblem } from "./problems.ts"
import type { StallGuard } from "./sending.ts"
import type { Apply } from "./source.ts"

type Response = HttpServerResponse.HttpServerResponse

export type Handler<E, R> = Effect.Effect<Response, E, R | HttpServerRequest | Scope.Scope>

/** Runs a handler under its policy, and keeps the permits until the request's Scope closes after the last byte. */
export const admit = <E, R>(
  handler: Handler<E, R>,
  choose: (request: HttpServerRequest) => Apply,
  stalls: StallGuard,
  site: Site | undefined
): Handler<E, R> =>
  // A client that has gone leaves the queue even if its route, once started, cannot be interrupted.
  Effect.interruptibleMask((restore) =>
    Effect.contextWith((context: Context.Context<HttpServerRequest | Scope.Scope>) => {
      const request = Context.get(context, HttpServerRequest)
      let started = false
      const work = Effect.suspend(() => {
        started = true
        return Effect.matchCauseEffect(Effect.provideService(restore(handler), Repeat, undefined), {
          onSuccess: (response) =>
            response.status < 500
              ? Effect.as(Work.hold, response)
              : Effect.andThen(Work.hold, Effect.fail(new ServerFault(request, response))),
          onFailure: (cause) => judgeCause(cause, site)
        })
      })
      const send = (response: Response) => stalls.watch(response, Context.get(context, Scope.Scope))
      // A request's body can be read only once, so only a request without one can run twice.
      const repeat = HttpMethod.hasBody(request.method) ? "never" : "concurrently"
      return Effect.matchCauseEffect(Effect.provideService(choose(request)(work), Repeat, repeat), {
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
