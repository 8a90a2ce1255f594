import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Kind } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { type Budget, budgetFrom } from "../../kernel/Budget.ts"
import { repeatOf } from "../../kernel/Repeat.ts"
import type * as Options from "../../options/policies.ts"
import { Timers } from "../../runtime/Timers.ts"
import { Percentile } from "./Percentile.ts"
import { Race } from "./Race.ts"

/** What the races of one `Hedge` share. */
export class Hedger {
  readonly times: number
  readonly budget: Budget | undefined
  readonly countsCalls: boolean
  readonly latencies: Percentile | undefined
  readonly reporter: Reporter
  readonly timers: Timers<{ onDue(): void }> = new Timers((race) => race.onDue())
  sent = 0
  won = 0
  budgetRefusals = 0
  private readonly fixedDelay: number

  constructor(options: typeof Options.namedHedge.Type, reporter: Reporter) {
    this.times = options.times ?? 1
    const { budget, counts } = budgetFrom(options.budget, this.times)
    this.budget = budget
    this.countsCalls = counts
    this.latencies = options.percentile === undefined ? undefined : new Percentile(options.percentile)
    this.fixedDelay = options.delay ?? Infinity
    this.reporter = reporter
  }

  get delay(): number {
    return this.latencies?.value ?? this.fixedDelay
  }

  run<A, E, R>(work: Effect.Effect<A, E, R>, idempotent: boolean): Effect.Effect<A, E, R> {
    return Effect.uninterruptibleMask((restore) => {
      const caller = Fiber.getCurrent()!
      const repeat = repeatOf(caller)
      if (repeat === undefined ? !idempotent : repeat !== "concurrently") return restore(work)
      return new Race(this, caller, work).run(restore)
    })
  }
}

export const hedgeKind: Kind<Hedger> = {
  id: "hedge",
  series: () => [
    counter("hedge.attempts", "Hedges that ran", (hedger) => hedger.sent),
    counter("hedge.wins", "Hedges whose answer was used", (hedger) => hedger.won),
    counter("hedge.budget.refusals", "Hedges that the budget refused", (hedger) => hedger.budgetRefusals)
  ],
  status: ({ sent, won }) => ({ hedge: { sent, won } })
}
