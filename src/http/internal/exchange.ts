import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import type * as Scope from "effect/Scope"
import { failureOf } from "../../internal/kernel/outcome.ts"
import { Repeat } from "../../internal/kernel/Repeat.ts"
import { buffer } from "./body.ts"
import type { Apply } from "./source.ts"
import { isRefusedLocally, wasNeverSent } from "./unsent.ts"
import { hopeless, isUnsuccessful, Unsuccessful } from "./verdict.ts"

export type Attempt<R = never> = Effect.Effect<HttpClientResponse, unknown, R>

/** One request on its way through a policy. */
export interface Exchange {
  readonly request: HttpClientRequest
  /** Ends at the headers. Closing its Scope aborts it. */
  readonly send: Attempt<Scope.Scope>
  readonly policy: Apply
  readonly repeat: Repeat
  readonly maxBodySize: number | undefined
}

/**
 * The responses that the wrapped client failed for, as `filterStatusOk` makes it do. They are judged by their status
 * like any other, and become errors again on the way out.
 */
const filtered = new WeakMap<HttpClientResponse, HttpClientError.StatusCodeError>()

const judge = (response: HttpClientResponse): Attempt =>
  isUnsuccessful(response.status)
    ? Effect.flatMap(Clock.currentTimeMillis, (now) => Effect.fail(new Unsuccessful(response, now)))
    : Effect.succeed(response)

const onFailure = (cause: Cause.Cause<unknown>, { maxBodySize, request }: Exchange): Attempt => {
  const defect = cause.reasons.find(Cause.isDieReason)?.defect
  const error = isRefusedLocally(defect)
    ? new HttpClientError.HttpClientError({ reason: new HttpClientError.TransportError({ request, cause: defect }) })
    : failureOf(cause)?.error
  if (!HttpClientError.isHttpClientError(error)) return Effect.failCause(cause)
  if (wasNeverSent(error)) return Effect.fail(hopeless(error))
  const { reason } = error
  if (reason._tag !== "StatusCodeError") return Effect.failCause(cause)
  return Effect.flatMap(buffer(reason.response, maxBodySize), (response) => {
    filtered.set(response, reason)
    return judge(response)
  })
}

const deliver = (response: HttpClientResponse): Attempt => {
  const reason = filtered.get(response)
  if (reason === undefined) return Effect.succeed(response)
  const { description, request } = reason
  return Effect.fail(
    new HttpClientError.HttpClientError({
      reason: new HttpClientError.StatusCodeError({ request, response, description })
    })
  )
}

/** Each attempt has a Scope of its own, so its connection is gone before its permit is. `take` may claim a response. */
export const attempt = (
  exchange: Exchange,
  take?: (response: HttpClientResponse) => Attempt | undefined
): Attempt =>
  Effect.scoped(Effect.matchCauseEffect(Effect.provideService(exchange.send, Repeat, undefined), {
    onSuccess: (response) => take?.(response) ?? Effect.flatMap(buffer(response, exchange.maxBodySize), judge),
    onFailure: (cause) => onFailure(cause, exchange)
  }))

/** When the attempts run out on a status, the caller gets that last response, as from a client with no policy. */
export const underPolicy = (policy: Apply, repeat: Repeat | (() => Repeat), work: Attempt): Attempt =>
  Effect.matchEffect(Effect.provideService(policy(work), Repeat, repeat), {
    onSuccess: deliver,
    onFailure: (error) => error instanceof Unsuccessful ? deliver(error.response!) : Effect.fail(error)
  })

export const buffered = (exchange: Exchange): Attempt =>
  underPolicy(exchange.policy, exchange.repeat, attempt(exchange))
