import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import { builtInVerdict, failureOf, Guessed, Judged, parseRetryAfter } from "../../internal/extension/errors.ts"
import { isKeyed } from "./idempotence.ts"
import { Unsuccessful } from "./verdict.ts"

/** How long to let an attempt that the server is still working on finish, unless the server says. */
const IN_FLIGHT_MILLIS = 1000

/**
 * The statuses that a repeat can get although an earlier attempt went through: that attempt changed the resource, or
 * used up or outlasted the credentials. Any other refusal is about the request itself, which every attempt shares.
 */
const mayHideSuccess = (method: string, status: number): boolean =>
  status === 401 || status === 403 || status === 409 || status === 412 ||
  (method === "DELETE" && (status === 404 || status === 410))

/** A refusal of one attempt, while another may have taken effect. This one did nothing, so it is "throttled". */
export class Inconclusive extends Unsuccessful {
  readonly [Judged] = "throttled" as const
}

/** The attempts of one write that may be repeated. It keeps the refusal of one from passing for the result of all. */
export class WriteAttempts {
  private readonly request: HttpClientRequest
  private running = 0
  private uncertain = false
  private refused = false

  constructor(request: HttpClientRequest) {
    this.request = request
  }

  /** Whether an attempt has ended in a way that leaves its effect unknown. */
  get mayHaveTakenEffect(): boolean {
    return this.uncertain
  }

  /** Whether every further attempt would get the same inconclusive refusal. */
  get isPointless(): boolean {
    return this.refused
  }

  track<A, E, R>(attempt: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.running++),
      () => attempt,
      (_, exit) => Effect.sync(() => this.ended(exit))
    )
  }

  /** The error that stands for a running attempt's response, if that cannot be taken at its word. */
  doubt(response: HttpClientResponse, nowMillis: number): Inconclusive | undefined {
    const { request } = this
    if (!(this.uncertain || this.running > 1) || !mayHideSuccess(request.method, response.status)) return undefined
    if (response.status !== 409 || !isKeyed(request)) {
      this.refused = true
      return new Inconclusive(request, response, undefined)
    }
    // The server is still working on this key, and will give its result to an attempt that comes afterwards.
    const asked = parseRetryAfter(response.headers["retry-after"], nowMillis)
    const error = new Inconclusive(request, response, asked ?? IN_FLIGHT_MILLIS)
    return asked === undefined ? Object.assign(error, { [Guessed]: true }) : error
  }

  private ended(exit: Exit.Exit<unknown, unknown>): void {
    this.running--
    const verdict = exit._tag === "Success" ? undefined : builtInVerdict(failureOf(exit.cause)?.error)
    this.uncertain ||= verdict === undefined || verdict === "failure"
  }
}
