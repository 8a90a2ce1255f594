import * as Schema from "effect/Schema"
import { Buckets } from "../collections/Buckets.ts"
import * as F from "../options/fields.ts"
import { parseBoolean } from "../options/parse.ts"

/** One bucket more than ten seconds, so that the allowance holds over any ten seconds, wherever they start. */
const WINDOW = 11_000
const CALLS = 0
const EXTRAS = 1

export const DEFAULT_BUDGET = { ratio: 0.2, minimum: 100 }

export const budgetOptions = Schema.Struct({
  /** Default: 0.2. */
  ratio: Schema.optional(F.rate),
  /** Default: 100. */
  minimum: Schema.optional(F.whole(0))
})

type BudgetOptions = typeof budgetOptions.Type

/** Caps retries and hedges at a share of recent calls, so that an outage is not met with several times the load. */
export class Budget {
  private ratio = 0
  private minimum = 0
  private readonly recent = new Buckets(WINDOW, 2)

  /** One call can always use all of its `times`. What was spent stays spent. */
  set(options: BudgetOptions, times: number): this {
    this.ratio = options.ratio ?? DEFAULT_BUDGET.ratio
    this.minimum = Math.max(options.minimum ?? DEFAULT_BUDGET.minimum, times)
    return this
  }

  recordCall(now: number): void {
    this.recent.advance(now)
    this.recent.add(CALLS, 1)
  }

  trySpend(now: number): boolean {
    this.recent.advance(now)
    const { totals } = this.recent
    if (totals[EXTRAS] + 1 > Math.max(this.minimum, this.ratio * totals[CALLS])) return false
    this.recent.add(EXTRAS, 1)
    return true
  }

  /** The attempt that was paid for never started. */
  refund(): void {
    this.recent.add(EXTRAS, -1)
  }
}

export const budgetField = Schema.optional(Schema.Union([
  F.field<boolean | Budget, false | Budget>(
    "false, or { ratio, minimum }",
    (input) => input instanceof Budget ? input : parseBoolean(input)
  ),
  budgetOptions
]))

/** The budget that a policy draws on. `counts` is false for a borrowed one, whose owner counts the calls. */
export interface Funds {
  readonly budget: Budget | undefined
  readonly counts: boolean
}

/** `before` is what the policy had until its options changed. */
export const budgetFrom = (
  option: boolean | Budget | BudgetOptions | undefined,
  times: number,
  before?: Funds
): Funds => {
  if (option === false || option instanceof Budget) return { budget: option || undefined, counts: false }
  const budget = before?.counts === true ? before.budget! : new Budget()
  return { budget: budget.set(option === true ? {} : option ?? {}, times), counts: true }
}
