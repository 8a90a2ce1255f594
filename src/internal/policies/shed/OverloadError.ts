import * as Schema from "effect/Schema"
import { markAsRejection, rejectionFields, tagsOf } from "../../compartment/rejection.ts"
import { PRIORITIES } from "../../kernel/Claim.ts"
import type { RejectionType } from "../../kernel/Refusals.ts"

const Reason = Schema.Union([
  Schema.TaggedStruct("Overloaded", { priority: Schema.Literals(PRIORITIES) }),
  Schema.TaggedStruct("DeadlinePassed", {}),
  Schema.TaggedStruct("Closed", {})
])

export type Reason = typeof Reason.Type

export class OverloadError extends Schema.TaggedError<OverloadError>()("OverloadError", rejectionFields(Reason)) {
  static {
    markAsRejection(this)
  }

  override get message(): string {
    const { reason } = this
    const shedder = `Load shedder ${JSON.stringify(this.compartment)}`
    switch (reason._tag) {
      case "Overloaded":
        return `${shedder} refused a call of ${reason.priority} priority: calls arrive faster than the event loop can ` +
          "run them."
      case "DeadlinePassed":
        return `${shedder} did not start a call whose deadline passed while it waited for the event loop.`
      case "Closed":
        return `${shedder} is closed: it was drained, or its scope has ended.`
    }
  }
}

export const overloadRejection: RejectionType<Reason> = {
  class: OverloadError,
  reasons: tagsOf(Reason),
  fields: { _tag: "OverloadError" }
}
