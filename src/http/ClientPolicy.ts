/**
 * Puts an `HttpClient` under a dependency or a policy. A permit lasts, and a timeout runs, until the body has ended.
 *
 * @module
 */
import * as ByteSize from "effect/ByteSize"
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { unenforcedWithin } from "../internal/extension/calls.ts"
import { isSafeMethod } from "../internal/extension/errors.ts"
import { Outgoing, unwrapped } from "../internal/extension/remote.ts"
import { checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import type { AnyFiber } from "../internal/runtime/clock.ts"
import type { Rejection } from "../Rejection.ts"
import { type Attempt, buffered, type Exchange } from "./internal/exchange.ts"
import { encodedOnce, formOf } from "./internal/form.ts"
import { isKeyed, repeatFor } from "./internal/idempotence.ts"
import { propagating, type Send } from "./internal/propagate.ts"
import * as source from "./internal/source.ts"
import { isStreamed, streamed } from "./internal/streamed.ts"
import { transformed } from "./internal/transformed.ts"
import { WriteAttempts } from "./internal/WriteAttempts.ts"

/** A policy, a dependency (its class or its service), or a function that picks a policy for each request. */
export type Source = source.Source<HttpClientRequest, HttpClientResponse>

/** A client that had the errors `E` and the requirements `R`, under the policy of `S`. */
export type Protected<S, E, R> = HttpClient.HttpClient.With<
  E | source.ErrorsOf<S, HttpClientError>,
  R | source.ServicesOf<S>
>

/** The options of `protect`. */
export interface Options {
  /**
   * The largest body to hold in memory. Default: `HttpIncomingMessage.MaxBodySize` if it is set, or else 16 MiB.
   *
   * It counts bytes after decompression, and does not cap `.stream` under `protectStreaming`.
   */
  readonly maxBodySize?: ByteSize.Input | undefined
  /**
   * Whether a request may be hedged, and retried after it may have taken effect. Default: a read may be both, and a PUT,
   * a DELETE or a request with an `Idempotency-Key` may be retried. A request whose body is a stream is never repeated.
   *
   * The request decides, whatever the dependency's own `idempotent` says. The reads are GET, HEAD, OPTIONS, QUERY and
   * TRACE. Every attempt sends the same headers and bytes, so `mapRequest` can set the key. A keyed `FormData` is
   * encoded once, in memory. One over 16 MiB is treated as if it had no key.
   *
   * A write that timed out or failed may still have gone through, and its repeat can be turned down for that very
   * reason. So after such an attempt a 401, 403, 409 or 412, or a 404 or 410 for a DELETE, is not taken as the result:
   * the caller gets the earlier failure. A 409 for a keyed request means that the server is still working on it, so the
   * retry asks again after `Retry-After` or about a second.
   */
  readonly idempotent?: ((request: HttpClientRequest) => boolean) | undefined
  /**
   * The limit on an attempt that no timeout or deadline encloses, and on each wait for a streamed body. Default: 5
   * minutes.
   *
   * Such an attempt fails with an `HttpClientError` whose `cause` is a `TimeoutError`.
   */
  readonly defaultTimeout?: Duration.Input | undefined
  /**
   * Sends the call's deadline, priority and key. Only for your own services: keys often name tenants. Default: `false`.
   *
   * Each attempt sends the time that it has left as `grpc-timeout`. The priority and key go in `baggage`, as
   * `effect-bulkhead.priority` and `effect-bulkhead.key`. Other members of `baggage` are kept, and these are left out
   * if they would take it past 64 members or 8,192 bytes.
   *
   * A forked fiber may be doing work that many callers share, as a `Cache` lookup does. It sends a deadline that it
   * inherited only with a request that is safe to repeat, and sends that request again if it outlives the deadline. Its
   * other requests carry their dependency's own timeout.
   */
  readonly propagate?: boolean | undefined
}

/** The options of `protectStreaming` and `transform`. */
export interface StreamingOptions extends Options {
  /** A response whose reading has not begun this long after its headers is aborted. Default: 10 seconds. */
  readonly readWithin?: Duration.Input | undefined
}

const fields = {
  maxBodySize: Schema.optional(F.field(
    `a size, such as 65536 or "10 MiB"`,
    (input) => Option.getOrUndefined(Option.map(ByteSize.fromInput(input as ByteSize.Input), Number))
  )),
  idempotent: Schema.optional(F.callback<(request: HttpClientRequest) => boolean>()),
  defaultTimeout: Schema.optional(F.positiveDuration),
  propagate: Schema.optional(F.flag)
}

const bufferedOptions = Schema.Struct(fields)

const streamingOptions = Schema.Struct({ ...fields, readWithin: Schema.optional(F.positiveDuration) })

/** What Node's `fetch` allows for the headers, and its server for a request. */
const DEFAULT_TIMEOUT_MILLIS = 300_000

const READ_WITHIN_MILLIS = 10_000

const wrap = (
  policy: Source,
  { defaultTimeout = DEFAULT_TIMEOUT_MILLIS, idempotent, maxBodySize, propagate }: typeof bufferedOptions.Type,
  run: (exchange: Exchange) => Attempt<Scope.Scope>
) => {
  const choose = source.chooser(policy)
  return <E, R>(client: HttpClient.HttpClient.With<E, R>) => {
    const plain: Send = (request) =>
      Effect.suspend(() => client.postprocess(Effect.succeed(request)) as Exchange["send"])
    const execute = (request: HttpClientRequest, caller: AnyFiber) => {
      const outgoing = propagate === true ? new Outgoing(caller, request.headers) : undefined
      const repeat = repeatFor(request, idempotent && Boolean(idempotent(request)))
      const isRepeatable = repeat === "concurrently" || repeat === "sequentially"
      const form = isRepeatable && isKeyed(request) ? formOf(request.body) : undefined
      const send = outgoing === undefined ? plain : propagating(plain, outgoing, repeat === "concurrently")
      return run({
        request,
        send: form === undefined ? send(request) : Effect.flatMap(encodedOnce(request, form), send),
        policy: choose(request),
        unenforced: unenforcedWithin(caller),
        repeat,
        writes: isRepeatable && !isSafeMethod(request.method) ? new WriteAttempts(request) : undefined,
        maxBodySize,
        defaultTimeout,
        isFinal: false
      })
    }
    return HttpClient.makeWith(
      Effect.flatMapEager((request: HttpClientRequest) => Effect.withFiber((caller) => execute(request, caller))),
      client.preprocess
    ) as never
  }
}

/**
 * Reads each body into memory inside the policy, so a response needs no clean-up. A request that is not idempotent is
 * retried only if it had no effect, as after a refused connection or a 429.
 *
 * A policy's `classify`, `while` and fallbacks see a 408, 425, 429 or 5xx (but for 501 and 505) as an `HttpClientError`
 * whose `response` can be read, and its metrics count it as `failed`. `Retry-After` on a 425, 429 or 503 is the least
 * delay before the next attempt. One that is past the retry's `maxDelay` or the deadline ends the retries.
 *
 * A body over the cap and a request that the client will not send, such as one with a bad URL, are not retried, and a
 * breaker ignores them. A redirect loop under `fetch` is not retried either, and counts as a success.
 *
 * A redirect that `fetch` follows is part of one attempt. The write has been answered by then, so a refused connection
 * or a 429 on a later hop does not repeat it. Each attempt closes its request and then gives back its permit, so a
 * server that ignores the closed connection can have more in progress than the limit.
 *
 * @example
 * const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protect(yield* Delivery))
 */
export const protect = <S extends Source>(
  policy: S,
  options: Options = {}
): <E, R>(client: HttpClient.HttpClient.With<E, R>) => Protected<S, E, R> =>
  wrap(policy, checkNow("ClientPolicy.protect", bufferedOptions, options), buffered)

/**
 * `protect` for bodies that are too long to hold. A successful response comes at its headers, and keeps its permit
 * until the body ends or fails, or the Scope closes. It is not retried after that.
 *
 * That holds for a 2xx with a body and for a 101. Every other response is read into memory. A body that breaks off or
 * times out counts against the breaker, and fails with an `HttpClientError`, whose `cause` is a `TimeoutError` after a
 * timeout.
 *
 * A timeout covers the whole body, the reader's time included, but the breaker ignores it if the reader took most of
 * that time. A hedge's `percentile` is that of whole bodies, so give streams a fixed `delay`.
 *
 * @example
 * const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protectStreaming(Exports))
 * const bytes = Stream.unwrap(Effect.map(client.get(url), (response) => response.stream))
 */
export const protectStreaming = <S extends Source>(
  policy: S,
  options: StreamingOptions = {}
): <E, R>(client: HttpClient.HttpClient.With<E, R>) => Protected<S, E, R | Scope.Scope> => {
  const checked = checkNow("ClientPolicy.protectStreaming", streamingOptions, options)
  const readWithin = checked.readWithin ?? READ_WITHIN_MILLIS
  return wrap(
    policy,
    checked,
    (exchange) => Effect.flatMap(Effect.scope, (scope) => streamed(exchange, { readWithin, scope, wants: isStreamed }))
  )
}

/** What `transform` asks of its policy: that it requires no service, since the client's type has no room for one. */
export type SelfContained<S> = [source.ServicesOf<S>] extends [never] ? unknown
  : { readonly error: "ClientPolicy.transform takes a dependency's service (yield* Stock), and not its class" }

/**
 * Protects a client and keeps its type, as `transformClient` of the HttpApi, Rpc and AI clients requires. A rejection or
 * a timeout comes as the cause of an `HttpClientError`: see `unwrap`.
 *
 * JSON and short bodies are read into memory. Any other, such as an event stream, goes to the caller as it arrives and
 * keeps its permit. For those, as for a Stream, `timeout` bounds the wait for each piece and `deadline` the whole.
 *
 * A short body is one that declares a length of up to 1 MiB.
 *
 * @example
 * const client = yield* HttpApiClient.make(Api, { baseUrl, transformClient: ClientPolicy.transform(yield* Stock) })
 */
export const transform = <S extends Source>(
  policy: S & NoInfer<SelfContained<S>>,
  options: StreamingOptions = {}
): <E, R>(client: HttpClient.HttpClient.With<E, R>) => HttpClient.HttpClient.With<E, R> => {
  const checked = checkNow("ClientPolicy.transform", streamingOptions, options)
  return wrap(policy, checked, (exchange) => transformed(exchange, checked.readWithin ?? READ_WITHIN_MILLIS))
}

/**
 * The rejection or timeout that an `HttpClientError`, `RpcClientError` or `AiError` stands for, or else the error
 * itself. Policies, jobs and routes look through those errors by themselves.
 *
 * @example
 * answer.pipe(Effect.mapError(ClientPolicy.unwrap), Fallback.when(Llm.refused, () => Effect.succeed("Busy")))
 */
export const unwrap = <E>(error: E): E | Rejection | Cause.TimeoutError => unwrapped(error) as E
