import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { markAsRejection, rejectionFields, tagsOf } from "../../compartment/rejection.ts"
import type { RejectionType } from "../../kernel/Refusals.ts"
import { formatMillis } from "../../runtime/clock.ts"

/** Present when the circuit is that of one key or partition, and not the whole dependency's. */
const part = { key: Schema.optionalKey(Schema.String), partition: Schema.optionalKey(Schema.String) }

const Reason = Schema.Union([
  Schema.TaggedStruct("Open", { calls: Schema.Int, failures: Schema.Int, slowCalls: Schema.Int, ...part }),
  Schema.TaggedStruct("HalfOpen", { probes: Schema.Int, ...part }),
  Schema.TaggedStruct("ForcedOpen", {}),
  Schema.TaggedStruct("Drained", {})
])

export type Reason = typeof Reason.Type

export const describePart = (
  part: { readonly _tag?: string; readonly key?: string; readonly partition?: string }
): string =>
  (part.key === undefined ? "" : ` for key ${JSON.stringify(part.key)}`) +
  (part.partition === undefined ? "" : ` in partition ${JSON.stringify(part.partition)}`)

export class CircuitBreakerError
  extends Schema.TaggedError<CircuitBreakerError>()("CircuitBreakerError", rejectionFields(Reason))
{
  static {
    markAsRejection(this)
  }

  override get message(): string {
    const { reason, retryAfter } = this
    const breaker = `Circuit breaker ${JSON.stringify(this.compartment)}${describePart(reason)}`
    switch (reason._tag) {
      case "Open":
        return `${breaker} is open: of ${reason.calls} calls, ${reason.failures} failed and ${reason.slowCalls} were slow.` +
          (retryAfter === undefined ? "" : ` It probes again in ${formatMillis(Duration.toMillis(retryAfter))}.`)
      case "HalfOpen":
        return `${breaker} is half-open, and waits for its ${reason.probes} probes to report.`
      case "ForcedOpen":
        return `${breaker} was forced open, and stays so until it is reset.`
      case "Drained":
        return `${breaker} starts nothing: its dependency was drained, or its scope has ended.`
    }
  }
}

export const breakerRejection: RejectionType<Reason> = {
  class: CircuitBreakerError,
  reasons: tagsOf(Reason),
  fields: { _tag: "CircuitBreakerError" },
  // A breaker that has drained says nothing about the dependency, which another process can still reach.
  isFinal: (reason) => reason._tag !== "Drained"
}
