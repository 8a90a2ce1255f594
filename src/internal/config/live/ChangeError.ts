import * as Schema from "effect/Schema"
import { type Problem, report } from "../../options/check.ts"

const Reason = Schema.Union([
  Schema.TaggedStruct("Invalid", {
    problems: Schema.Array(Schema.Struct({ path: Schema.Array(Schema.String), message: Schema.String }))
  }),
  Schema.TaggedStruct("UnknownName", { closest: Schema.optionalKey(Schema.String) }),
  Schema.TaggedStruct("StoreDown", { detail: Schema.String })
])

/** A change of options was not made, and the old values hold. */
export class ChangeError extends Schema.TaggedError<ChangeError>()("ChangeError", {
  compartment: Schema.String,
  reason: Reason
}) {
  override get message(): string {
    const { reason } = this
    const name = JSON.stringify(this.compartment)
    switch (reason._tag) {
      case "Invalid":
        return report(`Invalid change to ${name}`, reason.problems)
      case "UnknownName":
        return `Nothing named ${name} is running` +
          (reason.closest === undefined ? "." : `; did you mean ${JSON.stringify(reason.closest)}?`)
      case "StoreDown":
        return `The fleet's store did not confirm the change to ${name}: ${reason.detail}`
    }
  }
}

export const invalidChange = (compartment: string, problems: ReadonlyArray<Problem>): ChangeError =>
  new ChangeError({ compartment, reason: { _tag: "Invalid", problems } })
