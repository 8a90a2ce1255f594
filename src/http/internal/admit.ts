import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpMethod from "effect/http/HttpMethod"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerRespondable from "effect/http/HttpServerRespondable"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Scope from "effect/Scope"
import { Repeat } from "../../internal/retry/Repeat.ts"
import * as Work from "../../Work.ts"
import { isIdempotentMethod } from "./idempotence.ts"
import { answerProblem } from "./problems.ts"
import type { StallGuard } from "./sending.ts"
import type { Apply } from "./source.ts"

type Response = HttpServerResponse.HttpServerResponse

export type Handler<E, R> = Effect.Effect<Response, E, R | HttpServerRequest | Scope.Scope>

const serverError = HttpServerResponse.empty({ status: 500 })

/** Passes through a policy as a success, so that bad requests cannot open a breaker. */
class ClientMistake<E> {
  readonly error: E

  constructor(error: E) {
    this.error = error
  }
}

const excuse = <E>(error: E): Effect.Effect<ClientMistake<E>, E> =>
  Effect.flatMap(
    HttpServerRespondable.toResponseOrElse(error, serverError),
    ({ status }) => status < 500 ? Effect.succeed(new ClientMistake(error)) : Effect.fail(error)
  )

/** Runs a handler under its policy, and keeps the permits until the request's Scope closes after the last byte. */
export const admit = <E, R>(
  handler: Handler<E, R>,
  choose: (request: HttpServerRequest) => Apply,
  stalls: StallGuard
): Handler<E, R> =>
  // A client that has gone leaves the queue even if its route, once started, cannot be interrupted.
  Effect.interruptibleMask((restore) =>
    Effect.contextWith((context: Context.Context<HttpServerRequest | Scope.Scope>) => {
      const request = Context.get(context, HttpServerRequest)
      let started = false
      const work = Effect.suspend(() => {
        started = true
        return Effect.matchEffect(Effect.provideService(restore(handler), Repeat, undefined), {
          onSuccess: (response) => Effect.as(Work.hold, response),
          onFailure: excuse
        })
      })
      // A request's body can be read only once, so only a request without one can run twice.
      const repeat = HttpMethod.hasBody(request.method) ? "never" : "safe"
      return Effect.matchCauseEffect(Effect.provideService(choose(request)(work), Repeat, repeat), {
        onSuccess: (answer): Handler<E, R> =>
          answer instanceof ClientMistake
            ? Effect.fail(answer.error)
            : stalls.watch(answer, Context.get(context, Scope.Scope)),
        onFailure: (cause) => answerProblem(cause, !started || isIdempotentMethod(request.method))
      })
    })
  )
