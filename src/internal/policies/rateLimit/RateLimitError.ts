import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { toJson, TypeId } from "../../kernel/rejection.ts"
import { formatMillis } from "../../runtime/clock.ts"

export class RateLimitError extends Schema.TaggedError<RateLimitError>()("RateLimitError", {
  compartment: Schema.String,
  reason: Schema.Union([
    Schema.TaggedStruct("Exceeded", { limit: Schema.Int, windowMillis: Schema.Finite }),
    Schema.TaggedStruct("StoreDown", { detail: Schema.String }),
    Schema.TaggedStruct("Closed", {})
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
    const limit = `Rate limit ${JSON.stringify(this.compartment)}`
    switch (reason._tag) {
      case "Exceeded":
        return `${limit} of ${reason.limit} calls per ${formatMillis(reason.windowMillis)} is used up.` +
          (retryAfter === undefined ? "" : ` The next turn is in ${formatMillis(Duration.toMillis(retryAfter))}.`)
      case "StoreDown":
        return `${limit} cannot reach its store: ${reason.detail}.`
      case "Closed":
        return `${limit} is closed: its scope has ended.`
    }
  }
}
