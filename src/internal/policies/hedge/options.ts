import * as Schema from "effect/Schema"
import { budgetField } from "../../kernel/Budget.ts"
import * as F from "../../options/fields.ts"
import { parseRate } from "../../options/parse.ts"

export const settings = Schema.Struct({
  /** How long an attempt runs before the next starts. With `percentile`, it applies until 100 calls are measured. */
  delay: Schema.optional(F.finiteDuration),
  /** Takes the delay from the last 1,000 calls, such as `95`. */
  percentile: Schema.optional(F.field(`a percentile from 50 to below 100, such as 95, 0.95 or "95%"`, (input) => {
    const value = parseRate(input) ?? NaN
    const share = value > 1 ? value / 100 : value
    return share >= 0.5 && share < 1 ? share : undefined
  })),
  /** Further attempts, up to 10. Default: 1. */
  times: Schema.optional(F.whole(0, 10)),
  /** As for `Retry`. Pass `retry.budget` to share one. */
  budget: budgetField
}).check(
  F.rule(({ delay, percentile }) =>
    delay === undefined && percentile === undefined ? ["delay", "a delay, a percentile or both"] : undefined
  )
)

export const options = F.extend({
  /** Labels its metrics and events. */
  name: Schema.optional(F.name)
}, settings)
