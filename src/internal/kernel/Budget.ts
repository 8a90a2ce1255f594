import { Buckets } from "../collections/Buckets.ts"

/** One bucket more than ten seconds, so that the allowance holds over any ten seconds, wherever they start. */
const WINDOW = 11_000
const CALLS = 0
const EXTRAS = 1

export interface BudgetOptions {
  readonly ratio?: number | undefined
  readonly minimum?: number | undefined
}

/** Caps retries and hedges at a share of recent calls, so that an outage is not met with several times the load. */
export class Budget {
  private readonly ratio: number
  private readonly minimum: number
  private readonly recent = new Buckets(WINDOW, 2)

  /** One call can always use all of its `times`. */
  constructor(options: BudgetOptions, times: number) {
    this.ratio = options.ratio ?? 0.2
    this.minimum = Math.max(options.minimum ?? 100, times)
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

/** `counts` is false for a borrowed budget, whose owner counts the calls. */
export const budgetFrom = (
  option: boolean | Budget | BudgetOptions | undefined,
  times: number
): { readonly budget: Budget | undefined; readonly counts: boolean } =>
  option === false || option instanceof Budget
    ? { budget: option || undefined, counts: false }
    : { budget: new Budget(option === true ? {} : option ?? {}, times), counts: true }
