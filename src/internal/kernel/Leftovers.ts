import * as Effect from "effect/Effect"
import type { Reporter } from "../compartment/Reporter.ts"
import { formatMillis, nowOn } from "../runtime/clock.ts"
import { type Timer, Timers } from "../runtime/Timers.ts"
import type { Frame } from "./Frame.ts"
import { asCall } from "./origin.ts"

export const DEFAULT_STUCK_AFTER = 60_000

interface Entry {
  readonly frame: Frame
  readonly weight: number
  state: "background" | "abandoned" | "stuck"
  timer: Timer<Entry> | undefined
}

/**
 * Counts the work that has outlived its caller. Its permits are never taken back, as the work is still running.
 *
 *     background ──▶ abandoned ──▶ stuck      Either of the first two is stuck after `stuckAfter`.
 */
export class Leftovers {
  private abandonedWeight = 0
  private stuckWeight = 0
  private stopped = false
  private readonly entries = new Map<Frame, Entry>()
  private readonly timers = new Timers<Entry>((entry) => this.markStuck(entry))
  private readonly noun: string
  private readonly option: () => number | undefined
  private readonly reporter: Reporter

  constructor(noun: "Bulkhead" | "Dependency", stuckAfter: () => number | undefined, reporter: Reporter) {
    this.noun = noun
    this.option = stuckAfter
    this.reporter = reporter
  }

  /** Work that was interrupted and has not ended, and stuck work. */
  get abandoned(): number {
    return this.abandonedWeight
  }

  get stuck(): number {
    return this.stuckWeight
  }

  get stuckAfter(): number {
    return this.option() ?? DEFAULT_STUCK_AFTER
  }

  /** Milliseconds for which the oldest stuck work has been stuck. */
  get stuckFor(): number {
    const oldest: Entry | undefined = this.entries.values().next().value
    return oldest?.state === "stuck" ? nowOn(oldest.frame.clock) - oldest.timer!.at : 0
  }

  stateOf(frame: Frame): Entry["state"] | undefined {
    return this.entries.get(frame)?.state
  }

  update(frame: Frame, state: "abandoned" | "background" | undefined): void {
    let entry = this.entries.get(frame)
    if (state === undefined) return entry && this.remove(frame, entry)
    if (entry === undefined) {
      this.entries.set(
        frame,
        entry = { frame, weight: frame.resource!.weight ?? 1, state: "background", timer: undefined }
      )
      const at = this.stopped ? Infinity : nowOn(frame.clock) + this.stuckAfter
      entry.timer = this.timers.set(frame.caller, frame.clock, at, entry)
    }
    if (state !== "abandoned" || entry.state !== "background") return
    entry.state = "abandoned"
    this.abandonedWeight += entry.weight
    this.reporter.emit({ _tag: "Abandoned", compartment: this.reporter.name })
  }

  /** The timers that would report work as stuck must not keep a closing process alive. */
  stop(): void {
    this.stopped = true
    for (const { timer } of this.entries.values()) timer?.cancel()
  }

  private remove(frame: Frame, { state, timer, weight }: Entry): void {
    this.entries.delete(frame)
    timer?.cancel()
    if (state !== "background") this.abandonedWeight -= weight
    if (state === "stuck") this.stuckWeight -= weight
  }

  private markStuck(entry: Entry): void {
    const ago = formatMillis(this.stuckAfter)
    const why = entry.state === "abandoned"
      ? `it was interrupted ${ago} ago and has not ended. Look for a promise that ignores its signal.`
      : `its caller left ${ago} ago, and a Work.hold has not been released.`
    if (entry.state === "background") this.abandonedWeight += entry.weight
    entry.state = "stuck"
    this.stuckWeight += entry.weight
    this.reporter.emit({ _tag: "Stuck", compartment: this.reporter.name })
    const warning = Effect.logWarning(`${this.noun} ${JSON.stringify(this.reporter.name)} has stuck work: ${why}`)
    this.reporter.log(asCall(entry.frame, warning))
  }
}
