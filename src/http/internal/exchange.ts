import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { Repeat, type Unenforced } from "../../internal/extension/calls.ts"
import {
  failureOf,
  isSafeMethod,
  Judged,
  retryAfterHeader,
  statusVerdict,
  wasRedirected
} from "../../internal/extension/errors.ts"
import { forbidsRetry, hasTimeLimit, noteSpent } from "../../internal/extension/remote.ts"
import { type AnyFiber, clockOf, formatMillis } from "../../internal/runtime/clock.ts"
import { buffer, hasNoBody } from "./body.ts"
import { Connection, withRequestScope } from "./Connection.ts"
import { aMoment, passThrough, type Reading } from "./passThrough.ts"
import type { Apply } from "./source.ts"
import { isRefusedLocally, wasNeverSent } from "./unsent.ts"
import { hopeless, timedOut, transportError, Unsuccessful } from "./verdict.ts"
import { Inconclusive, type WriteAttempts } from "./WriteAttempts.ts"

export type Attempt<R = never> = Effect.Effect<HttpClientResponse, unknown, R>

/** One request on its way through a policy. */
export interface Exchange {
  readonly request: HttpClientRequest
  /** Ends at the headers. */
  readonly send: Attempt<Scope.Scope>
  readonly policy: Apply
  /** Asked inside the policy. */
  readonly unenforced: (fiber: AnyFiber) => Unenforced | undefined
  readonly repeat: Repeat
  /** Only for a write that may be repeated after it has taken effect. */
  readonly writes: WriteAttempts | undefined
  readonly maxBodySize: number | undefined
  readonly defaultTimeout: number
  /** The server has said not to retry. */
  isFinal: boolean
}

/**
 * The responses that the wrapped client failed for, as `filterStatusOk` makes it do. They are judged by their status
 * like any other, and become errors again on the way out.
 */
const filtered = new WeakMap<HttpClientResponse, HttpClientError.StatusCodeError>()

const judge = (exchange: Exchange, response: HttpClientResponse): Attempt => {
  const { request, writes } = exchange
  const { headers, status } = response
  if (status < 400) return Effect.succeed(response)
  return Effect.withFiber((fiber) => {
    const now = clockOf(fiber).currentTimeMillisUnsafe()
    const error = statusVerdict(status) === "answer"
      ? writes?.doubt(response, now)
      : new Unsuccessful(request, response, retryAfterHeader(status, headers["retry-after"], now))
    if (error === undefined) return Effect.succeed(response)
    if (forbidsRetry(response)) {
      exchange.isFinal = true
      noteSpent(fiber)
    }
    return Effect.fail(error)
  })
}

const onFailure = (
  cause: Cause.Cause<unknown>,
  { maxBodySize, request }: Exchange,
  read = (response: HttpClientResponse): Attempt => buffer(response, maxBodySize)
): Attempt => {
  const defect = cause.reasons.find(Cause.isDieReason)?.defect
  const error = isRefusedLocally(defect)
    ? transportError(request, "the request cannot be sent", defect)
    : failureOf(cause)?.error
  if (!HttpClientError.isHttpClientError(error)) return Effect.failCause(cause)
  const { reason } = error
  if (reason._tag === "StatusCodeError") {
    return Effect.map(read(reason.response), (response) => {
      filtered.set(response, reason)
      return response
    })
  }
  // Under `followRedirects` the error is a later hop's, and the write itself has been answered.
  if (!isSafeMethod(request.method) && wasRedirected(request, reason.request)) {
    Object.assign(error, { [Judged]: "failure" })
  }
  return wasNeverSent(error) ? Effect.fail(hopeless(error)) : Effect.failCause(cause)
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

/** With no timeout around it, a server that never finishes would keep the permit for ever. */
const inTime = ({ defaultTimeout, request }: Exchange, receive: Attempt): Attempt =>
  Effect.timeoutOrElse(receive, {
    duration: defaultTimeout,
    orElse: () =>
      Effect.fail(
        timedOut(request, `no whole response in ${formatMillis(defaultTimeout)}: set a timeout to wait longer`)
      )
  })

/** Takes the responses whose body is not to be read into memory. */
export interface Streamer {
  wants(response: HttpClientResponse): boolean
  take(response: HttpClientResponse): Attempt
  /** For such a response, if the policy is not enforced. */
  reading(fiber: AnyFiber): Reading
  /** The caller's, if it has given one. */
  readonly scope: Scope.Scope | undefined
}

/** An attempt as the wrapped client would make it alone. Its status is judged only to be counted. */
const bareAttempt = Effect.fnUntraced(function*(exchange: Exchange, call: Unenforced, streamer?: Streamer) {
  const scope = streamer?.scope === undefined ? Scope.makeUnsafe() : yield* Scope.fork(streamer.scope)
  const close = Scope.close(scope, Exit.void)
  // With no Scope of the caller's, the request lasts as long as the wrapped client lets it.
  const send = streamer?.scope === undefined ? exchange.send : withRequestScope(exchange.send)
  const response = yield* send.pipe(
    Effect.provideService(Repeat, undefined),
    Scope.provide(scope),
    Effect.catchCause((cause) => onFailure(cause, exchange, Effect.succeed)),
    Effect.onError(() => close)
  )
  yield* judge(exchange, response)
  if (hasNoBody(response)) yield* close
  if (hasNoBody(response) || filtered.has(response)) return response
  if (streamer?.wants(response) !== true) return yield* passThrough(response, call, { patience: aMoment, close })
  const { elements, patience } = streamer.reading(yield* Effect.fiber)
  const dropped = Latch.makeUnsafe()
  yield* Scope.addFinalizer(scope, dropped.open)
  return yield* passThrough(response, call, { patience: Effect.raceFirst(dropped.await, patience), elements, close })
})

/** Each attempt has a connection of its own, which is gone before its permit is. */
const enforcedAttempt = (exchange: Exchange, fiber: AnyFiber, streamer?: Streamer): Attempt => {
  const connection = new Connection()
  const receive = Effect.matchCauseEffect(connection.open(exchange.send), {
    onSuccess: (response) => {
      connection.answered(response)
      return streamer?.wants(response) === true ? Effect.succeed(response) : buffer(response, exchange.maxBodySize)
    },
    onFailure: (cause) => onFailure(cause, exchange)
  })
  const answered = Effect.flatMap(
    hasTimeLimit(fiber) ? receive : inTime(exchange, receive),
    (response) =>
      streamer?.wants(response) === true && !filtered.has(response)
        ? streamer.take(response)
        : judge(exchange, response)
  )
  const whole = Effect.onExitPrimitive(answered, (exit) => connection.close(exit))
  return exchange.writes?.track(whole) ?? whole
}

export const attempt = (exchange: Exchange, streamer?: Streamer): Attempt =>
  Effect.withFiber((fiber) => {
    const call = exchange.unenforced(fiber)
    return call === undefined ? enforcedAttempt(exchange, fiber, streamer) : bareAttempt(exchange, call, streamer)
  })

/**
 * When the attempts run out on a status, the caller gets that last response, as from a client with no policy. `isOver`
 * says that no further attempt may start.
 */
export const underPolicy = (
  exchange: Exchange,
  work: Attempt,
  isOver?: () => boolean
): Attempt => {
  const { policy, repeat, request, writes } = exchange
  return Effect.matchEffect(
    Effect.provideService(
      policy(work),
      Repeat,
      () => exchange.isFinal || isOver?.() === true || writes?.isPointless === true ? "never" : repeat
    ),
    {
      onSuccess: deliver,
      onFailure: (error) => {
        if (error instanceof Inconclusive && writes?.mayHaveTakenEffect === true) {
          const description = `one attempt got ${error.response!.status}, but another may have taken effect`
          return Effect.fail(transportError(request, description))
        }
        return error instanceof Unsuccessful ? deliver(error.response!) : Effect.fail(error)
      }
    }
  )
}

export const buffered = (exchange: Exchange): Attempt => underPolicy(exchange, attempt(exchange))
