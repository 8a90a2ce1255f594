import type * as Clock from "effect/Clock"
import { Histogram } from "../compartment/Histogram.ts"
import type { Outcome } from "../kernel/outcome.ts"
import { nowOn } from "../runtime/clock.ts"

/** A gate's running totals, as plain numbers that metrics and stats read on demand. */
export class Counters {
  readonly outcomes: Record<Outcome, number> = {
    succeeded: 0,
    failed: 0,
    timedOut: 0,
    interrupted: 0,
    refusedInside: 0
  }
  readonly waits: Histogram = new Histogram()
  readonly calls: Histogram = new Histogram()
  private started = 0
  private saturatedBefore = 0
  private saturatedSince = 0
  /** Set while no permit is free. */
  private saturatedOn: Clock.Clock | undefined = undefined

  get admitted(): number {
    return this.started
  }

  get saturatedMillis(): number {
    return this.saturatedBefore + (this.saturatedOn === undefined ? 0 : nowOn(this.saturatedOn) - this.saturatedSince)
  }

  countStart(waited: number): void {
    this.started++
    this.waits.record(waited)
  }

  markSaturation(saturated: boolean, clock: Clock.Clock, now: number): void {
    if (saturated === (this.saturatedOn !== undefined)) return
    if (saturated) this.saturatedSince = now
    else this.saturatedBefore += (clock === this.saturatedOn ? now : nowOn(this.saturatedOn!)) - this.saturatedSince
    this.saturatedOn = saturated ? clock : undefined
  }
}
