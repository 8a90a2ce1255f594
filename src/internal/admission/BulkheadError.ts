import * as Schema from "effect/Schema"
import { markAsRejection, rejectionFields, tagsOf } from "../compartment/rejection.ts"
import type { RejectionType } from "../kernel/Refusals.ts"
import { formatMillis } from "../runtime/clock.ts"

const occupancy = { limit: Schema.Int, active: Schema.Int, queued: Schema.Int, queueSize: Schema.Int }

const Reason = Schema.Union([
  Schema.TaggedStruct("Full", { ...occupancy, abandoned: Schema.Int }),
  Schema.TaggedStruct("WaitTimeout", { ...occupancy, abandoned: Schema.Int, maxWaitMillis: Schema.Finite }),
  Schema.TaggedStruct("Closed", {}),
  Schema.TaggedStruct("Deadlock", { bulkheads: Schema.Array(Schema.String) }),
  Schema.TaggedStruct("DeadlinePassed", {}),
  Schema.TaggedStruct("DeadlineTooNear", { expectedMillis: Schema.Finite, remainingMillis: Schema.Finite }),
  Schema.TaggedStruct("Backlog", { queued: Schema.Int }),
  Schema.TaggedStruct("PartitionFull", { ...occupancy, partition: Schema.optionalKey(Schema.String) }),
  Schema.TaggedStruct("KeyFull", { ...occupancy, key: Schema.String }),
  Schema.TaggedStruct("TooHeavy", { weight: Schema.Int, capacity: Schema.Int }),
  Schema.TaggedStruct("Displaced", {}),
  Schema.TaggedStruct("StoreDown", { detail: Schema.String }),
  Schema.TaggedStruct("Recovering", {})
])

/** Why a bulkhead refused a call. */
export type Reason = typeof Reason.Type

export const reasonTags: ReadonlyArray<Reason["_tag"]> = tagsOf(Reason)

const usage = (reason: Extract<Reason, { readonly queueSize: number }>): string =>
  `${reason.active} of ${reason.limit} active` +
  ("abandoned" in reason && reason.abandoned > 0 ? ` (${reason.abandoned} abandoned by their callers)` : "") +
  (reason.queueSize === 0 ? ", no queue" : `, ${reason.queued} of ${reason.queueSize} queued`)

const explain = (reason: Reason): string => {
  switch (reason._tag) {
    case "Full":
      return `is ${reason.limit === 0 ? "paused" : "full"}: ${usage(reason)}`
    case "WaitTimeout":
      return `had no free permit for ${formatMillis(reason.maxWaitMillis)}: ${usage(reason)}`
    case "Closed":
      return "is closed: it was drained, or its scope has ended"
    case "Deadlock":
      return `would deadlock: the permits that this call needs are held by calls that wait for it, through ${
        reason.bulkheads.map((name) => JSON.stringify(name)).join(" and ")
      }. Take permits in one order, and do not call a bulkhead from inside itself`
    case "DeadlinePassed":
      return "did not start the call: the caller's deadline has passed"
    case "DeadlineTooNear":
      return `did not start the call: it would need about ${formatMillis(reason.expectedMillis)}, and its deadline is ${
        formatMillis(reason.remainingMillis)
      } away`
    case "Backlog":
      return `is overloaded: calls come faster than they end, so its queue is kept short (${reason.queued} queued)`
    case "PartitionFull":
      return `has no room for ${
        reason.partition === undefined ? "calls outside a partition" : `partition ${JSON.stringify(reason.partition)}`
      }: ${usage(reason)}`
    case "KeyFull":
      return `has no room for key ${JSON.stringify(reason.key)}: ${usage(reason)}`
    case "TooHeavy":
      return `cannot fit a call of weight ${reason.weight}: at most ${reason.capacity} permits are open to it`
    case "Displaced":
      return "gave this call's place in its full queue to a call of higher priority, or of a partition or key with fewer waiting"
    case "StoreDown":
      return `cannot reach its store: ${reason.detail}`
    case "Recovering":
      return "is recovering: its store has just started or failed over, or has lost data"
  }
}

export class BulkheadError extends Schema.TaggedError<BulkheadError>()("BulkheadError", rejectionFields(Reason)) {
  static {
    markAsRejection(this)
  }

  override get message(): string {
    return `Bulkhead ${JSON.stringify(this.compartment)} ${explain(this.reason)}.`
  }
}

export const bulkheadRejection: RejectionType<Reason> = {
  class: BulkheadError,
  reasons: reasonTags,
  fields: { _tag: "BulkheadError" }
}
