import type { SampleWindow } from "./SampleWindow.ts"

/** Costs within this factor count as the same: three standard errors of a window. */
const SAME = 1.15
/** Costs this far apart differ, however roughly they were measured. */
const CLEARLY_DIFFERENT = 1.3
/** Probes lie this many windows apart or more, which keeps their price near 2% of the throughput. */
const WINDOWS_APART = 12
/** Probes also lie at least this many milliseconds apart, so that a fast dependency's limit does not flicker. */
const MIN_PERIOD = 8000

/**
 * Milliseconds until the next routine probe. Instances that share a dependency see its unloaded latency only if they
 * all step back at once, so probes fall on multiples of a power of two on the wall clock: these coincide even where
 * the periods differ.
 */
export const untilProbe = (window: SampleWindow, wallClock: number): number => {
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
  readonly limitBefore: number
  /** Started by the clock, and not by a rise in cost. */
  readonly isRoutine: boolean
  /** The highest of any window since just before the first cut. */
  bestThroughput: number
  private last: SampleWindow | undefined
  private highestCost = 0

  /** Only a routine probe has a window `before` it: one in which the cost jumped would be a misleading baseline. */
  constructor(limitBefore: number, before?: SampleWindow) {
    this.limitBefore = limitBefore
    this.isRoutine = before !== undefined
    this.bestThroughput = before?.throughput ?? 0
    this.last = before
  }

  /** Whether the cuts, taken together, have clearly lowered the cost. */
  get loweredCost(): boolean {
    return this.last!.cost * CLEARLY_DIFFERENT < this.highestCost
  }

  /** Takes the window after a cut, and says whether the cost has stopped moving. */
  levelsOff(window: SampleWindow): boolean {
    const { last } = this
    this.last = window
    this.bestThroughput = Math.max(this.bestThroughput, window.throughput)
    if (last === undefined) return false
    this.highestCost = Math.max(this.highestCost, last.cost)
    // Allow for noise: mistaking it for a fall would cause another cut, and windows take longer at a lower limit.
    const noise = Math.min(CLEARLY_DIFFERENT, Math.max(SAME, 1 + 2 * Math.hypot(last.error, window.error)))
    // A cost that grew under a lower limit is still changing for reasons of its own, and proves nothing.
    return window.cost * noise >= last.cost && window.cost < last.cost * CLEARLY_DIFFERENT
  }
}
