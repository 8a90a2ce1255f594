import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { markAsRejection, rejectionFields, tagsOf } from "../../compartment/rejection.ts"
import type { RejectionType } from "../../kernel/Refusals.ts"
import { formatMillis } from "../../runtime/clock.ts"

const size = { limit: Schema.Int, windowMillis: Schema.Finite }

const Reason = Schema.Union([
  Schema.TaggedStruct("Exceeded", { ...size, quota: Schema.optionalKey(Schema.String) }),
  Schema.TaggedStruct("Throttled", {}),
  Schema.TaggedStruct("TooHeavy", { ...size, quota: Schema.String, cost: Schema.Int }),
  Schema.TaggedStruct("StoreDown", { detail: Schema.String }),
  Schema.TaggedStruct("Closed", {})
])

export type Reason = typeof Reason.Type

const sizeOf = ({ limit, quota = "calls", windowMillis }: Extract<Reason, { readonly limit: number }>): string =>
  `${limit} ${quota} per ${formatMillis(windowMillis)}`

export class RateLimitError extends Schema.TaggedError<RateLimitError>()("RateLimitError", rejectionFields(Reason)) {
  static {
    markAsRejection(this)
  }

  override get message(): string {
    const { reason, retryAfter } = this
    const limit = `Rate limit ${JSON.stringify(this.compartment)}`
    const next = retryAfter === undefined ? "" : ` The next turn is in ${formatMillis(Duration.toMillis(retryAfter))}.`
    switch (reason._tag) {
      case "Exceeded":
        return `${limit} of ${sizeOf(reason)} is used up.${next}`
      case "Throttled":
        return `${limit} is holding calls back, as its provider has throttled one.${next}`
      case "TooHeavy":
        return `${limit} of ${sizeOf(reason)} can never fit a call that costs ${reason.cost}.`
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
