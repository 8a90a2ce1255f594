import { type Call, SampleWindow } from "./SampleWindow.ts"

/** The relative standard error to reach: a third of the smallest difference that a probe tells apart. */
export const PRECISION = 0.05
/** Fewer calls than this say nothing about their own variance. */
const MIN_CALLS = 10
/** A shorter window could lie wholly inside one pause for garbage collection. */
const MIN_MILLIS = 100
/** With a long tail and few permits, precision would take minutes, so each permit serves at most this many calls. */
const MAX_ROUNDS = 50
/** Chance moves a mean by three standard errors about once in a thousand times. */
export const SIGMAS = 3
/** One window can miss the rare slow calls, so the variance is remembered over about four. */
const VARIANCE_GAIN = 0.25

/** A window may end before it is precise if every cost from `low` to `high` would lead to the same decision. */
export interface EarlyStop {
  isDecisive(low: number, high: number, error: number): boolean
}

/** Cuts the samples into windows, each just long enough for its noise, so that no time scale has to be configured. */
export class WindowCollector {
  private window = new SampleWindow()
  private opensAt = -Infinity
  private lag = 0
  /** The relative variance of one call's cost. It starts at 1, which is that of exponential latency. */
  private variance = 1

  /** Returns the window that the call completes, if any. */
  add(call: Call, earlyStop: EarlyStop): SampleWindow | undefined {
    if (call.now < this.opensAt) return undefined
    const { window } = this
    window.add(call)
    if (!this.isComplete(window, earlyStop)) return undefined
    if (window.cost < Infinity) this.variance += (window.variance - this.variance) * VARIANCE_GAIN
    this.lag = window.lag
    this.restart(call.now)
    return window
  }

  /** The limit has changed. The next window opens once the calls admitted under the old one have ended. */
  restart(now: number): void {
    this.window = new SampleWindow()
    this.opensAt = now + this.lag
  }

  private isComplete(window: SampleWindow, earlyStop: EarlyStop): boolean {
    const { calls } = window
    if (calls < MIN_CALLS || window.to - window.from < Math.max(MIN_MILLIS, window.lag)) return false
    const { cost } = window
    const error = window.error = Math.sqrt(Math.max(window.variance, this.variance) / calls)
    if (error <= PRECISION || cost === Infinity || window.rounds >= MAX_ROUNDS) return true
    const margin = 1 + SIGMAS * error
    return earlyStop.isDecisive(cost / margin, cost * margin, error)
  }
}
