/**
 * Puts an `HttpClient` under a dependency or a policy. A permit lasts, and a timeout runs, until the body has ended.
 *
 * @module
 */
import * as ByteSize from "effect/ByteSize"
import type * as Duration from "effect/Duration"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { checkNow } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import { type Attempt, buffered, type Exchange } from "./internal/exchange.ts"
import { isIdempotent, isReplayable } from "./internal/idempotence.ts"
import * as source from "./internal/source.ts"
import { streamed } from "./internal/streamed.ts"

/** A policy, a dependency (its class or its service), or a function that picks a policy for each request. */
export type Source = source.Source<HttpClientRequest, HttpClientResponse>

/** A client that had the errors `E` and the requirements `R`, under the policy of `S`. */
export type Protected<S, E, R> = HttpClient.HttpClient.With<
  E | source.ErrorsOf<S, HttpClientError>,
  R | source.ServicesOf<S>
>

/** The options of `protect`. */
export interface Options {
  /** The largest body to hold in memory. Default: `HttpIncomingMessage.MaxBodySize` if it is set, or else 16 MiB. */
  readonly maxBodySize?: ByteSize.Input | undefined
  /**
   * Whether a request may be retried and hedged. Default: it has an idempotent method or an `Idempotency-Key`. A
   * request whose body is a stream is never repeated.
   */
  readonly idempotent?: ((request: HttpClientRequest) => boolean) | undefined
}

/** The options of `protectStreaming`. */
export interface StreamingOptions extends Options {
  /** A response whose reading has not begun this long after its headers is aborted. Default: 10 seconds. */
  readonly readWithin?: Duration.Input | undefined
}

const fields = {
  maxBodySize: Schema.optional(F.field(
    `a size, such as 65536 or "10 MiB"`,
    (input) => Option.getOrUndefined(Option.map(ByteSize.fromInput(input as ByteSize.Input), Number))
  )),
  idempotent: Schema.optional(F.callback<(request: HttpClientRequest) => boolean>())
}

const bufferedOptions = Schema.Struct(fields)

const streamingOptions = Schema.Struct({ ...fields, readWithin: Schema.optional(F.positiveDuration) })

const wrap = (
  policy: Source,
  { idempotent = isIdempotent, maxBodySize }: typeof bufferedOptions.Type,
  run: (exchange: Exchange) => Attempt<Scope.Scope>
) => {
  const choose = source.chooser(policy)
  return <E, R>(client: HttpClient.HttpClient.With<E, R>) =>
    HttpClient.transform(HttpClient.withScope(client), (send, request) =>
      run({
        request,
        send: send as Exchange["send"],
        policy: choose(request),
        repeat: isReplayable(request.body) && idempotent(request) ? "concurrently" : "never",
        maxBodySize
      })) as never
}

/**
 * Reads each body into memory inside the policy, so a response needs no clean-up. Transport errors, timeouts, 408 and
 * 5xx count against a breaker. Those and 429 are retried, and the caller gets the last response.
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
 * @example
 * const client = (yield* HttpClient.HttpClient).pipe(ClientPolicy.protectStreaming(Exports))
 * const bytes = Stream.unwrap(Effect.map(client.get(url), (response) => response.stream))
 */
export const protectStreaming = <S extends Source>(
  policy: S,
  options: StreamingOptions = {}
): <E, R>(client: HttpClient.HttpClient.With<E, R>) => Protected<S, E, R | Scope.Scope> => {
  const checked = checkNow("ClientPolicy.protectStreaming", streamingOptions, options)
  return wrap(policy, checked, (exchange) => streamed(exchange, checked.readWithin ?? 10_000))
}
