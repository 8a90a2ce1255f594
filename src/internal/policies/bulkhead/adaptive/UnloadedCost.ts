import type { SampleWindow } from "./SampleWindow.ts"

/** Until the estimate has this relative error, every window goes into it: the first ones miss the slow calls. */
const SETTLED = 0.06
/** The estimate rests on no more calls than give this error, so that it can follow changes over a day. */
const MOST_PRECISE = 0.05
/** With constant latency any number of calls is precise, so memory is reckoned with at least this variance. */
const MIN_VARIANCE = 0.05
/** One window can miss the rare slow calls, so the variance is remembered over about four. */
const VARIANCE_GAIN = 0.25

/** An estimate of what a success costs while the dependency is not crowded, and of how well that is known. */
export class UnloadedCost {
  value = Infinity
  /** The relative variance of one call's cost. It starts halfway between constant and exponential latency. */
  variance = 0.5
  isSettled = false
  private calls = 0

  /** The relative standard error of the window's cost over this one. */
  errorOfRatio(window: SampleWindow): number {
    return Math.sqrt(window.error ** 2 + this.variance / Math.max(this.calls, window.succeeded))
  }

  noteVariance(window: SampleWindow): void {
    this.variance += (window.variance - this.variance) * VARIANCE_GAIN
  }

  /** Averages a window in, with each of its calls counting as `worth` of one. */
  include({ cost, succeeded }: SampleWindow, worth = 1): void {
    const calls = succeeded * worth
    if (this.value === Infinity) this.value = cost
    else this.moveTowards(cost, Math.min(worth / 2, calls / (calls + this.calls)))
    this.calls = Math.min(this.calls + calls, Math.max(this.variance, MIN_VARIANCE) / MOST_PRECISE ** 2)
    this.isSettled ||= this.variance / this.calls <= SETTLED ** 2
  }

  /** `gain` is the share of the way to go, from 0 to 1. */
  moveTowards(cost: number, gain: number): void {
    this.value *= (cost / this.value) ** gain
  }
}
