import * as Effect from "effect/Effect"
import { isHttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import { elementsWithin } from "../../internal/extension/remote.ts"
import type { Attempt, Exchange } from "./exchange.ts"
import { isStreamed, streamed } from "./streamed.ts"
import { carrying } from "./verdict.ts"

/** A body that says it is longer than this is a download, which its reader may not want in memory. */
const MAX_WHOLE_BYTES = 1024 * 1024

const JSON_TYPE = /^[^;]*[/+]json\s*(;|$)/i

/** Whether the body is of use only once it is whole. Such a body is better buffered: it can be asked for again. */
const isDocument = ({ headers, status }: HttpClientResponse): boolean =>
  status !== 101 &&
  (headers["content-length"] === undefined
    ? JSON_TYPE.test(headers["content-type"] ?? "")
    : Number(headers["content-length"]) <= MAX_WHOLE_BYTES)

const wants = (response: HttpClientResponse): boolean => isStreamed(response) && !isDocument(response)

/** An exchange for a client whose types allow no Scope, and no error but the wrapped client's. */
export const transformed = (exchange: Exchange, readWithin: number): Attempt =>
  Effect.withFiber((caller) => {
    const clientErrors: Array<unknown> = []
    const send = Effect.mapError(exchange.send, (error) => (clientErrors.push(error), error))
    return Effect.mapError(
      streamed({ ...exchange, send }, { readWithin, scope: undefined, wants, elementsOf: elementsWithin(caller) }),
      (error) => isHttpClientError(error) || clientErrors.includes(error) ? error : carrying(exchange.request, error)
    )
  })
