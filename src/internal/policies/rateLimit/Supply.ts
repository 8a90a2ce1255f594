import * as Effect from "effect/Effect"
import type { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import type { AnyFiber } from "../../runtime/clock.ts"
import type { Account, Holder, OpenAccount, Receipt } from "./Account.ts"
import { amountOf, type Cost } from "./cost.ts"
import type { Quota, Rules } from "./Rules.ts"
import { storeIn } from "./store.ts"
import { Throttling } from "./Throttling.ts"

/** What a rate limit has to give out: its account, and what its own calls have done to that. */
export class Supply implements Holder {
  readonly name: string
  readonly throttling: Throttling = new Throttling()
  /** Totals, for telemetry. The last two are by the quota's id. */
  readonly counts = { admitted: 0, throttled: 0, taken: new Map<string, number>(), refunded: new Map<string, number>() }
  readonly classifier: Classifier
  rules: Rules
  private readonly reporter: Reporter
  private readonly unshared: OpenAccount
  private readonly onChange: () => void
  private opened: Account | undefined = undefined
  private running = 0
  private hasWarned = false

  /** `onChange` runs when the waiters' prospects have changed. */
  constructor(rules: Rules, classifier: Classifier, reporter: Reporter, unshared: OpenAccount, onChange: () => void) {
    this.name = reporter.name
    this.rules = rules
    this.classifier = classifier
    this.reporter = reporter
    this.unshared = unshared
    this.onChange = onChange
  }

  get account(): Account | undefined {
    return this.opened
  }

  /** Whether a running call could still give some of its cost back. */
  get mayRefund(): boolean {
    return this.running > 0
  }

  /** A store that was merged with the rate limit's layer, and not provided to it, shows only in a caller's context. */
  open(fiber: AnyFiber): Account {
    return this.opened ??= (storeIn(fiber.context) ?? this.unshared)(this, fiber)
  }

  onRefund(): void {
    this.onChange()
  }

  started(cost: Cost): void {
    this.counts.admitted++
    if (cost.size === 1) return
    this.running++
    for (const quota of this.rules.quotas.slice(1)) this.corrected(quota, amountOf(cost, quota))
  }

  corrected({ id }: Quota, change: number): void {
    const totals = change < 0 ? this.counts.refunded : this.counts.taken
    totals.set(id, (totals.get(id) ?? 0) + Math.abs(change))
  }

  ended(cost: Cost): void {
    if (cost.size > 1) this.running--
  }

  throttled(key: string | undefined, asked: number, startedAt: number, now: number): void {
    this.counts.throttled++
    const millis = this.throttling.throttled(this.rules, key, asked, startedAt, now)
    if (millis > 0) this.opened!.pause(millis, now)
    this.onChange()
  }

  /** For a call that got its turn and never started. */
  giveBack(receipt: Receipt, cost: Cost, now: number): void {
    receipt.answered(now)
    for (const quota of this.rules.quotas) {
      if (amountOf(cost, quota) > 0) receipt.correct(quota, -amountOf(cost, quota), now)
    }
  }

  /** It is no defect, as that would lose a result that has been paid for. */
  warnOfReport(problem: string): void {
    if (this.hasWarned) return
    this.hasWarned = true
    this.reporter.log(Effect.logWarning(problem))
  }
}
