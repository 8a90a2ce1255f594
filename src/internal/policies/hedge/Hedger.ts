import * as Effect from "effect/Effect"
import type { Classifier } from "../../compartment/Classifier.ts"
import { annotate, type Reporter } from "../../compartment/Reporter.ts"
import { type Budget, budgetFrom, type Funds } from "../../kernel/Budget.ts"
import type { Frame } from "../../kernel/Frame.ts"
import { repeatOf } from "../../kernel/Repeat.ts"
import { enter, type Stage } from "../../kernel/Step.ts"
import type { AnyFiber } from "../../runtime/clock.ts"
import { type Timer, Timers } from "../../runtime/Timers.ts"
import type { settings } from "./options.ts"
import { Percentile } from "./Percentile.ts"
import { Race, type Rules } from "./Race.ts"

export interface HedgeStats {
  readonly calls: number
  readonly sent: number
  readonly won: number
  readonly budgetRefusals: number
}

/** The retry beside a hedge, whose budget the hedge draws on unless it is given one. */
export interface Lender {
  readonly budget: Budget | false
}

/** What the races of one `Hedge` share: the delay, the budget and the counts. */
export class Hedger implements Rules {
  readonly classifier: Classifier
  private readonly totals = { calls: 0, sent: 0, won: 0, budgetRefusals: 0 }
  private readonly latencies = new Percentile()
  private readonly reporter: Reporter
  private readonly timers = new Timers<Race>((race) => race.onDue())
  private readonly lender: Lender | undefined
  private options: typeof settings.Type
  private own: Funds

  constructor(options: typeof settings.Type, reporter: Reporter, classifier: Classifier, lender?: Lender) {
    this.options = options
    this.own = budgetFrom(options.budget, this.times)
    this.reporter = reporter
    this.classifier = classifier
    this.lender = lender
  }

  get times(): number {
    return this.options.times ?? 1
  }

  private get borrowed(): Budget | undefined {
    return this.options.budget === undefined ? this.lender?.budget || undefined : undefined
  }

  private get budget(): Budget | undefined {
    return this.borrowed ?? this.own.budget
  }

  update(options: typeof settings.Type): void {
    this.options = options
    this.own = budgetFrom(options.budget, this.times, this.own)
  }

  get stats(): HedgeStats {
    return { ...this.totals }
  }

  stage(idempotent: boolean): Stage {
    return {
      enter: (work, caller, enclosing) => {
        const repeat = repeatOf(caller)
        if (repeat === undefined ? !idempotent : repeat !== "concurrently") return enter(work, caller, enclosing)
        return Effect.uninterruptibleMask((restore) => new Race(this, caller, enclosing, work).run(restore))
      }
    }
  }

  countCall(now: number): void {
    this.totals.calls++
    if (this.own.counts && this.borrowed === undefined) this.own.budget!.recordCall(now)
  }

  arm(race: Race, { caller, clock }: Frame, now: number): Timer<Race> | undefined {
    const { delay = Infinity, percentile } = this.options
    const measured = percentile === undefined ? undefined : this.latencies.at(percentile)
    // Timers are no finer than a millisecond, and a delay of zero would spin while the first attempt waits.
    return this.timers.set(caller, clock, now + Math.max(1, measured ?? delay), race, now)
  }

  trySpend(now: number): boolean {
    if (this.budget?.trySpend(now) !== false) return true
    this.totals.budgetRefusals++
    this.reporter.emit({ _tag: "BudgetExhausted", compartment: this.reporter.name })
    return false
  }

  recordLatency(millis: number): void {
    if (this.options.percentile !== undefined) this.latencies.record(millis)
  }

  countHedge(caller: AnyFiber, result: "refused" | "lost" | "won"): void {
    if (result === "refused") return this.budget?.refund()
    const won = result === "won"
    this.totals.sent++
    if (won) this.totals.won++
    this.reporter.emit({ _tag: "Hedged", compartment: this.reporter.name, won })
    annotate(caller, won ? "hedge.won" : "hedge.sent", true)
  }
}
