import * as Schema from "effect/Schema"
import { markAsRejection, rejectionFields } from "../../compartment/rejection.ts"

const Reason = Schema.Struct({ _tag: Schema.String, explanation: Schema.String })

export type Reason = typeof Reason.Type

export class GuardError extends Schema.TaggedError<GuardError>()("GuardError", {
  /** The kind of guard, as given to `Guard.define`. */
  guard: Schema.String,
  ...rejectionFields(Reason)
}) {
  static {
    markAsRejection(this)
  }

  override get message(): string {
    return `Guard ${JSON.stringify(this.guard)} of ${JSON.stringify(this.compartment)} ${this.reason.explanation}.`
  }
}

/** The reasons that every guard has, each with the words that complete its message. */
export const COMMON_REASONS = {
  Closed: "is closed: it was drained, or its scope has ended",
  CannotWait: "told the call to wait, but the call has no time for that, or too many are waiting"
} as const
