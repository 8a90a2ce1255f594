import * as Effect from "effect/Effect"
import type { Reporter } from "../compartment/Reporter.ts"
import { formatMillis, nowOn } from "../runtime/clock.ts"
import { Timers } from "../runtime/Timers.ts"
import type { Permit } from "./Permit.ts"

/** The permits of work that was interrupted and has not ended. They are counted, never taken back. */
export class Abandoned {
  permits = 0
  /** Of those, the ones abandoned for `stuckAfter` or longer. */
  stuck = 0
  private readonly stuckAfter: number
  private readonly reporter: Reporter
  private readonly timers = new Timers<Permit>((permit) => this.markStuck(permit))

  constructor(stuckAfter: number, reporter: Reporter) {
    this.stuckAfter = stuckAfter
    this.reporter = reporter
  }

  add(permit: Permit): void {
    permit.state = "abandoned"
    this.permits += permit.claim.weight
    this.reporter.emit({ _tag: "Abandoned", compartment: this.reporter.name })
    if (permit.gate.halted) return
    permit.timer = this.timers.set(permit.caller, permit.clock, nowOn(permit.clock) + this.stuckAfter, permit)
  }

  remove(permit: Permit): void {
    permit.timer?.cancel()
    this.permits -= permit.claim.weight
    if (permit.state === "stuck") this.stuck -= permit.claim.weight
  }

  private markStuck(permit: Permit): void {
    permit.state = "stuck"
    this.stuck += permit.claim.weight
    this.reporter.emit({ _tag: "Stuck", compartment: this.reporter.name })
    this.reporter.log(Effect.logWarning(
      `Bulkhead ${JSON.stringify(this.reporter.name)} has stuck work: it was interrupted ${
        formatMillis(this.stuckAfter)
      } ago, has not ended and keeps its permit. Look for a promise that ignores its signal.`
    ))
  }
}
