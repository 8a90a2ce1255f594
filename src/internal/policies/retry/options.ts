import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { classifierFields } from "../../compartment/Classifier.ts"
import { budgetField } from "../../kernel/Budget.ts"
import * as F from "../../options/fields.ts"

export const defaults = { times: 2, baseDelay: 100, maxDelay: 10_000 }

export const settings = Schema.Struct({
  /** Retries after the first attempt. Default: 2, or as many as `schedule` gives. */
  times: Schema.optional(F.whole(0)),
  schedule: Schema.optional(
    F.field(
      "a Schedule",
      (input) => Schedule.isSchedule(input) ? input as Schedule.Schedule<unknown> : undefined,
      "code"
    )
  ),
  /** Default: 100 milliseconds. */
  baseDelay: Schema.optional(F.finiteDuration),
  /** Also the longest `retryAfter` to wait for: an error that asks for more ends the retries. Default: 10 seconds. */
  maxDelay: Schema.optional(F.finiteDuration),
  /** Of the errors that may be retried, it picks those that are. */
  while: Schema.optional(F.callback<(error: unknown) => boolean>()),
  /** `false` turns the budget off. */
  budget: budgetField
})

export const options = F.extend({
  /** Labels its metrics and events. */
  name: Schema.optional(F.name),
  idempotent: Schema.optional(F.flag),
  ...classifierFields
}, settings)
