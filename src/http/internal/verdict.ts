import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import { HttpClientError, StatusCodeError, TransportError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import { Blameless } from "../../internal/extension/errors.ts"
import { Carried } from "../../internal/extension/remote.ts"

// The errors by which a policy is told about an attempt. Their verdicts come from the built-in table.

/** Stands for a response while it passes through a policy as a failure. The caller gets the response itself. */
export class Unsuccessful extends HttpClientError {
  readonly retryAfter: Duration.Duration | undefined

  /** `request` is the one that the caller made, before any redirect. */
  constructor(request: HttpClientRequest, response: HttpClientResponse, retryAfterMillis: number | undefined) {
    super({ reason: new StatusCodeError({ request, response }) })
    this.retryAfter = retryAfterMillis === undefined ? undefined : Duration.millis(retryAfterMillis)
  }
}

/** Marks an error that comes from the request and not from the server's health: another attempt would end the same. */
export const hopeless = (error: HttpClientError): HttpClientError =>
  Object.assign(error, { [Blameless]: true, retryAfter: Duration.infinity })

export const transportError = (request: HttpClientRequest, description: string, cause?: unknown): HttpClientError =>
  new HttpClientError({ reason: new TransportError({ request, description, cause }) })

/** A policy's error where the types allow only a client's. Other policies look through it. */
export const carrying = (request: HttpClientRequest, error: unknown): HttpClientError => {
  const carrier = transportError(request, error instanceof Error ? error.message : "a policy failed", error)
  Object.defineProperty(carrier.reason, Carried, { value: error })
  return carrier
}

export const timedOut = (request: HttpClientRequest, description: string): HttpClientError =>
  carrying(request, new Cause.TimeoutError(description))
