import * as Duration from "effect/Duration"
import * as RpcMiddleware from "effect/rpc/RpcMiddleware"
import * as Schema from "effect/Schema"
import { CutShort, Judged } from "../../internal/extension/errors.ts"
import { Final } from "../../internal/extension/remote.ts"
import { formatMillis } from "../../internal/runtime/clock.ts"

// What both sides know. These errors name no compartment, limit or tenant, as an Rpc's clients may be strangers.

/** The server turned the call away, and its handler never ran. Any call may be repeated after `retryAfter`. */
export class RefusedError
  extends Schema.TaggedError<RefusedError>()("RpcRefusedError", { retryAfter: Schema.DurationFromMillis })
{
  get [Judged](): "throttled" {
    return "throttled"
  }

  override get message(): string {
    const wait = formatMillis(Duration.toMillis(this.retryAfter))
    return `The server cannot take this call now, and did not run it. Try again in ${wait}.`
  }
}

const WHY = {
  Timeout: "The call took too long",
  Refused: "A dependency of the server refused a step of the call",
  Failed: "The server could not finish the call"
}

/** The handler started and did not finish, so the call may have taken effect. Only an idempotent one is repeated. */
export class UnfinishedError extends Schema.TaggedError<UnfinishedError>()("RpcUnfinishedError", {
  reason: Schema.Literals(["Timeout", "Refused", "Failed"]),
  /** False after spent retries or an open breaker further down. */
  shouldRetry: Schema.Boolean
}) {
  get [Judged](): "failure" {
    return "failure"
  }

  get [Final](): boolean {
    return !this.shouldRetry
  }

  get [CutShort](): true {
    return true
  }

  override get message(): string {
    return `${WHY[this.reason]}. It may or may not have taken effect.`
  }
}

/**
 * Marks the Rpcs that `layer` protects, and adds `RefusedError` and `UnfinishedError` to their errors.
 *
 * @example
 * const StockRpcs = RpcGroup.make(Count, Reserve).middleware(RpcPolicy.Middleware)
 */
export class Middleware extends RpcMiddleware.Service<Middleware>()("effect-bulkhead/RpcPolicy", {
  error: Schema.Union([RefusedError, UnfinishedError])
}) {}
