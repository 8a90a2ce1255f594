import type { SampleWindow } from "./SampleWindow.ts"

/** Costs within this factor count as the same: three standard errors of a precise window. */
const SAME = 1.15
/** Costs this far apart differ, however roughly they were measured. */
const CLEARLY_DIFFERENT = 1.3
/**
 * Probes lie this many windows plus this many lags apart, which keeps their price near 2% of the throughput. The
 * first comes sooner, as the limit may be steering by a crowded cost until then.
 */
const APART = { windows: 11, lags: 22, firstSooner: 4 }
/** Probes also lie at least this many milliseconds apart, so that a fast dependency's limit does not flicker. */
const MIN_PERIOD = 8000

/**
 * Milliseconds until the next routine probe. Instances that share a dependency see its unloaded latency only if they
 * all step back at once, so probes fall on multiples of a power of two on the wall clock: these coincide even where
 * the periods differ.
 */
export const untilProbe = (
  { lag, span }: Pick<SampleWindow, "lag" | "span">,
  wallClock: number,
  isFirst = false
): number => {
  const period = 2 ** Math.ceil(Math.log2(Math.max(MIN_PERIOD, span * APART.windows + lag * APART.lags)))
  const step = isFirst ? period / APART.firstSooner : period
  return step - wallClock % step
}

/** Whether only noise parts a window's cost from `cost`. Chance exceeds 2.5 standard errors once in 80 times. */
export const agreesWith = (window: SampleWindow, cost: number): boolean =>
  Math.max(window.cost / cost, cost / window.cost) < Math.max(SAME, 1 + 2.5 * window.error)

/**
 * Tells a crowded dependency from one that is simply slow. The limit is cut again and again: crowding eases with each
 * cut, and the cost that is left when it stops falling is the unloaded cost.
 */
export class Probe {
  /** The limit to go back to if the cuts prove needless. */
  readonly limitBefore: number
  /** Started by the clock, and the cost has not jumped since. */
  isRoutine: boolean
  /** The highest of any window since just before the first cut. */
  bestThroughput: number
  private highestCost: number
  /** What the next window is compared with. One in which the cost jumped would mislead, as it mixes old and new. */
  private last: SampleWindow | undefined

  /** `isSteady` says that the cost did not jump in the window `before` the first cut. */
  constructor(limitBefore: number, before: SampleWindow, isRoutine: boolean, isSteady = isRoutine) {
    this.limitBefore = limitBefore
    this.isRoutine = isRoutine
    this.bestThroughput = isRoutine ? before.throughput : 0
    this.highestCost = before.cost
    this.last = isSteady ? before : undefined
  }

  /** Whether the cuts, taken together, have clearly lowered the cost to this, and by `factor` at the least. */
  hasLoweredTo(cost: number, factor = 1): boolean {
    return cost * Math.max(CLEARLY_DIFFERENT, factor) < this.highestCost
  }

  /** Takes the window after a cut, and says whether the cost has stopped moving. */
  levelsOff(window: SampleWindow): boolean {
    const { last } = this
    this.last = window
    this.bestThroughput = Math.max(this.bestThroughput, window.throughput)
    if (last === undefined) return false
    this.highestCost = Math.max(this.highestCost, last.cost)
    // A cost that grew under a lower limit is changing for reasons of its own, and proves nothing.
    if (window.cost > last.cost * (CLEARLY_DIFFERENT + window.error)) {
      if (this.isRoutine) this.last = undefined
      return this.isRoutine = false
    }
    // Allow for noise: mistaking it for a fall would cause another cut, and windows take longer at a lower limit.
    const noise = Math.min(CLEARLY_DIFFERENT, Math.max(SAME, 1 + 2 * Math.hypot(last.error, window.error)))
    return window.cost * noise >= last.cost
  }
}
