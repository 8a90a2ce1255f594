import type * as Clock from "effect/Clock"
import { Histogram } from "../compartment/Histogram.ts"
import type { Outcome } from "../kernel/outcome.ts"
import { nowOn } from "../runtime/clock.ts"
import { type Reason, reasonTags } from "./BulkheadError.ts"

/** A gate's running totals, as plain numbers that metrics and stats read on demand. */
export class Tally {
  admitted = 0
  readonly outcomes: Record<Outcome, number> = {
    succeeded: 0,
    failed: 0,
    timedOut: 0,
    interrupted: 0,
    refusedInside: 0
  }
  readonly rejections = Object.fromEntries(reasonTags.map((tag) => [tag, 0])) as Record<Reason["_tag"], number>
  readonly waits: Histogram = new Histogram()
  readonly calls: Histogram = new Histogram()
  private saturatedBefore = 0
  private saturatedSince = 0
  /** Set while no permit is free. */
  private saturatedOn: Clock.Clock | undefined = undefined

  markSaturation(saturated: boolean, clock: Clock.Clock, now: number): void {
    if (saturated === (this.saturatedOn !== undefined)) return
    if (saturated) this.saturatedSince = now
    else this.saturatedBefore += (clock === this.saturatedOn ? now : nowOn(this.saturatedOn!)) - this.saturatedSince
    this.saturatedOn = saturated ? clock : undefined
  }

  get saturatedMillis(): number {
    return this.saturatedBefore + (this.saturatedOn === undefined ? 0 : nowOn(this.saturatedOn) - this.saturatedSince)
  }
}
