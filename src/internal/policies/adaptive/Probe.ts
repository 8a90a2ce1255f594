import type { Window } from "./Window.ts"

/** Costs within this factor count as the same: three standard errors of a window. */
const SAME = 1.15
/** Costs this far apart differ, however roughly they were measured. */
const CLEARLY = 1.3
/** Probes lie this many windows apart or more, which keeps their price near 2% of the throughput. */
const WINDOWS_APART = 12
/** And never closer than this, so that a fast dependency's limit does not flicker. */
const MIN_PERIOD = 8000

/**
 * Milliseconds until the next routine probe. Instances that share a dependency see its unloaded latency only if they
 * all step back at once, so probes fall on multiples of a power of two on the wall clock: these coincide even where
 * the periods differ.
 */
export const untilProbe = (window: Window, wallClock: number): number => {
  const apart = (window.to - window.from + window.lag) * WINDOWS_APART
  const period = 2 ** Math.ceil(Math.log2(Math.max(MIN_PERIOD, apart)))
  return period - wallClock % period
}

export const isSame = (a: number, b: number): boolean => a < b * SAME && b < a * SAME

/**
 * Tells a crowded dependency from one that is simply slow. The limit is cut again and again: crowding eases with each
 * cut, and the cost that is left when it stops falling is the unloaded cost.
 */
export class Probe {
  /** The limit before the first cut. */
  readonly from: number
  /** Started by the clock, and not by a rise in cost. */
  readonly isRoutine: boolean
  /** The best seen on the way down. */
  throughput: number
  private last: Window | undefined
  private dearest = 0

  /** A window in which the cost rose is partly from before the rise, so only a routine probe has a `before`. */
  constructor(from: number, before?: Window) {
    this.from = from
    this.isRoutine = before !== undefined
    this.throughput = before?.throughput ?? 0
    this.last = before
  }

  /** Whether the cuts, taken together, have clearly lowered the cost. */
  get helped(): boolean {
    return this.last!.cost * CLEARLY < this.dearest
  }

  /** Takes the window after a cut, and says whether the cost has stopped moving. */
  levelsOff(window: Window): boolean {
    const { last } = this
    this.last = window
    this.throughput = Math.max(this.throughput, window.throughput)
    if (last === undefined) return false
    this.dearest = Math.max(this.dearest, last.cost)
    // Noise taken for a fall costs another cut, and the lower the limit, the longer a window takes.
    const noise = Math.min(CLEARLY, Math.max(SAME, 1 + 2 * Math.hypot(last.error, window.error)))
    // A cost that grew under a lower limit is still changing for reasons of its own, and proves nothing.
    return window.cost * noise >= last.cost && window.cost < last.cost * CLEARLY
  }
}
