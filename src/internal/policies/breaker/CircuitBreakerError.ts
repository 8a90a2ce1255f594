import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { toJson, TypeId } from "../../kernel/rejection.ts"
import { formatMillis } from "../../runtime/clock.ts"

export class CircuitBreakerError extends Schema.TaggedError<CircuitBreakerError>()("CircuitBreakerError", {
  compartment: Schema.String,
  reason: Schema.Union([
    Schema.TaggedStruct("Open", { calls: Schema.Int, failures: Schema.Int, slowCalls: Schema.Int }),
    Schema.TaggedStruct("HalfOpen", { probes: Schema.Int }),
    Schema.TaggedStruct("ForcedOpen", {})
  ]),
  retryAfter: Schema.optionalKey(Schema.DurationFromMillis)
}) {
  get [TypeId](): typeof TypeId {
    return TypeId
  }

  override toJSON(): unknown {
    return toJson(this)
  }

  override get message(): string {
    const { reason, retryAfter } = this
    const breaker = `Circuit breaker ${JSON.stringify(this.compartment)}`
    switch (reason._tag) {
      case "Open":
        return `${breaker} is open: of ${reason.calls} calls, ${reason.failures} failed and ${reason.slowCalls} were slow.` +
          (retryAfter === undefined ? "" : ` It probes again in ${formatMillis(Duration.toMillis(retryAfter))}.`)
      case "HalfOpen":
        return `${breaker} is half-open, and waits for its ${reason.probes} probes to report.`
      case "ForcedOpen":
        return `${breaker} was forced open, and stays so until it is reset.`
    }
  }
}
