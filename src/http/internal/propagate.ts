import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import type { Outgoing } from "../../internal/extension/remote.ts"
import type { Exchange } from "./exchange.ts"

export type Send = (request: HttpClientRequest.HttpClientRequest) => Exchange["send"]

const hasFailed = (exit: Exit.Exit<HttpClientResponse, unknown>): boolean =>
  exit._tag === "Failure" || exit.value.status >= 500

/** Adds the call's deadline, priority and key to each attempt, as they are when it is sent. */
export const propagating = (send: Send, outgoing: Outgoing, isRead: boolean): Send => (request) => {
  const sendWith = (headers: Record<string, string>) => send(HttpClientRequest.setHeaders(request, headers))
  return Effect.withFiber((fiber) =>
    isRead ? outgoing.repeatable(fiber, sendWith, hasFailed) : sendWith(outgoing.headersFor(fiber))
  )
}
