import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { markAsRejection, rejectionFields, tagsOf } from "../../compartment/rejection.ts"
import type { RejectionType } from "../../kernel/Refusals.ts"
import { formatMillis } from "../../runtime/clock.ts"

const Reason = Schema.Union([
  Schema.TaggedStruct("Exceeded", { limit: Schema.Int, windowMillis: Schema.Finite }),
  Schema.TaggedStruct("StoreDown", { detail: Schema.String }),
  Schema.TaggedStruct("Closed", {})
])

export type Reason = typeof Reason.Type

export class RateLimitError extends Schema.TaggedError<RateLimitError>()("RateLimitError", rejectionFields(Reason)) {
  static {
    markAsRejection(this)
  }

  override get message(): string {
    const { reason, retryAfter } = this
    const limit = `Rate limit ${JSON.stringify(this.compartment)}`
    switch (reason._tag) {
      case "Exceeded":
        return `${limit} of ${reason.limit} calls per ${formatMillis(reason.windowMillis)} is used up.` +
          (retryAfter === undefined ? "" : ` The next turn is in ${formatMillis(Duration.toMillis(retryAfter))}.`)
      case "StoreDown":
        return `${limit} cannot reach its store: ${reason.detail}.`
      case "Closed":
        return `${limit} is closed: it was drained, or its scope has ended.`
    }
  }
}

export const rateLimitRejection: RejectionType<Reason> = {
  class: RateLimitError,
  reasons: tagsOf(Reason),
  fields: { _tag: "RateLimitError" }
}
