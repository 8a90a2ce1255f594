import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpApi from "effect/http-api/HttpApi"
import type * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import type * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import * as HttpServerError from "effect/http/HttpServerError"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Schema from "effect/Schema"
import { Blameless, failureOf, fromHandler, statusVerdict } from "../../internal/extension/errors.ts"
import { errorsOf } from "../../internal/extension/remote.ts"
import { isRejection } from "../../Rejection.ts"
import { isRefusal } from "./problems.ts"

// What a policy is told about a handler. It goes by the status that the client gets, however the handler gave it.

/** What `HttpApi` tells a middleware about the endpoint that it is around. */
export interface Site {
  readonly group: HttpApiGroup.Top
  readonly endpoint: HttpApiEndpoint.Top
}

/** Any client can ask for what a server does not implement, so 501 and 505 are no more its fault than a 4xx. */
export const isFault = (status: number): boolean => status >= 500 && statusVerdict(status) === "failure"

/** Passes through a policy as a success, so that bad requests cannot open a breaker. */
export class ClientMistake<E> {
  readonly cause: Cause.Cause<E>

  constructor(cause: Cause.Cause<E>) {
    this.cause = cause
  }
}

/** Stands for a 5xx response while it passes through a policy. The client gets the response itself. */
export class ServerFault extends HttpServerError.HttpServerError {
  /** The response holds its permit until it is sent, so a retry would wait for itself. */
  readonly retryAfter: Duration.Duration = Duration.infinity

  constructor(request: HttpServerRequest, response: HttpServerResponse) {
    super({ reason: new HttpServerError.ResponseError({ request, response }) })
    // One full endpoint must not open the breaker of the API around it.
    if (isRefusal(response)) Object.assign(this, { [Blameless]: true })
  }
}

/** A middleware of an `HttpApi` sees an endpoint's errors before they are encoded. */
const declaredStatus = ({ endpoint, group }: Site, error: unknown): number | undefined => {
  let status: number | undefined
  HttpApi.reflect(HttpApi.make("site").add(group), {
    predicate: (other) => other.endpoint === endpoint,
    onGroup: () => {},
    onEndpoint: ({ errors }) => {
      status = [...errors].find(([, schemas]) => schemas.some((schema) => Schema.is(schema)(error)))?.[0]
    }
  })
  return status
}

export const judgeCause = <E>(cause: Cause.Cause<E>, site: Site | undefined): Effect.Effect<ClientMistake<E>, E> => {
  const errors = errorsOf(cause)
  if (errors.length === 0) return Effect.failCause(cause)
  // A rejection counts against no breaker, even after the `Effect.orDie` that an `HttpApi` handler needs.
  if (errors.every(isRejection)) return Effect.fail(errors[0] as E)
  const failure = failureOf(cause)
  const declared = site && failure && declaredStatus(site, failure.error)
  return Effect.flatMap(
    HttpServerError.causeResponse(cause),
    ([{ status }]) =>
      isFault(declared ?? status) ? Effect.failCause(fromHandler(cause)) : Effect.succeed(new ClientMistake(cause))
  )
}
