import * as Duration from "effect/Duration"
import * as Headers from "effect/http/Headers"
import * as HttpClientError from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Result from "effect/Result"
import { Blameless } from "../../internal/kernel/outcome.ts"

// What a policy is told about an attempt: whether to blame the server, and when to try again.

/** The statuses that a policy sees as failures. */
export const isUnsuccessful = (status: number): boolean => status >= 500 || status === 408 || status === 429

/** Stands for an unsuccessful response while it passes through a policy. The caller gets the response itself. */
export class Unsuccessful extends HttpClientError.HttpClientError {
  readonly retryAfter: Duration.Duration | undefined

  constructor(response: HttpClientResponse, nowMillis: number) {
    super({ reason: new HttpClientError.StatusCodeError({ request: response.request, response }) })
    const { headers, status } = response
    const parsed = Headers.parseRetryAfter((status === 429 || status === 503 ? headers["retry-after"] : "") ?? "")
    this.retryAfter = Result.isSuccess(parsed) ? Headers.retryAfterDelay(parsed.success, nowMillis) : undefined
    // A server that rations its callers is working.
    if (status === 429) Object.assign(this, { [Blameless]: true })
  }
}

/** Marks an error that comes from the request and not from the server's health: another attempt would end the same. */
export const hopeless = (error: HttpClientError.HttpClientError): HttpClientError.HttpClientError =>
  Object.assign(error, { [Blameless]: true, retryAfter: Duration.infinity })
