import type * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as ProblemDetails from "effect/http/ProblemDetails"
import { errorsOf, isTimeout } from "../../internal/extension/remote.ts"
import { isRejection, type Rejection } from "../../Rejection.ts"

type Response = HttpServerResponse.HttpServerResponse

// Constant texts: an error's own message names compartments, limits and tenants.
const unavailable = ProblemDetails.toResponse({
  type: ProblemDetails.blankType,
  status: 503,
  title: "Service Unavailable",
  detail: "The service cannot take this request now."
})

export const unfinished: Response = ProblemDetails.toResponse({
  type: ProblemDetails.blankType,
  status: 503,
  title: "Service Unavailable",
  detail: "The service could not finish this request. Part of it may have taken effect."
})

const timedOut = ProblemDetails.toResponse({
  type: ProblemDetails.blankType,
  status: 504,
  title: "Gateway Timeout",
  detail: "The request took too long. It may or may not have taken effect."
})

/** Whether a response is the answer to a rejection, whatever headers it has gained since. */
export const isRefusal = (response: Response): boolean =>
  response.body === unavailable.body || response.body === unfinished.body

const secondsToWait = ({ retryAfter }: Rejection): number =>
  retryAfter !== undefined && Duration.isFinite(retryAfter) ? Math.max(1, Math.ceil(Duration.toSeconds(retryAfter))) : 1

/**
 * Answers a cause that has nothing but rejections and timeouts, as failures or, after `Effect.orDie`, as defects.
 * `mayRepeat` says that sending the request again can do no harm.
 */
export const answerProblem = <E>(cause: Cause.Cause<E>, mayRepeat: boolean): Effect.Effect<Response, E> => {
  const errors = errorsOf(cause)
  if (errors.length === 0 || !errors.every((error) => isRejection(error) || isTimeout(error))) {
    return Effect.failCause(cause)
  }
  if (!errors.every(isRejection)) return Effect.succeed(timedOut)
  const [rejection] = errors
  return Effect.succeed(HttpServerResponse.setHeaders(mayRepeat ? unavailable : unfinished, {
    ...mayRepeat && { "retry-after": String(secondsToWait(rejection)) },
    // A connection that is kept alive would go on bringing requests to a server that is shutting down.
    ...["Closed", "Drained"].includes(rejection.reason._tag) && { connection: "close" }
  }))
}
