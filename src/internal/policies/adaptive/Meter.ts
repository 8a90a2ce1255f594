import type { Sample } from "../../../Limit.ts"
import { Window } from "./Window.ts"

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

/** Says whether every cost from `low` to `high` leads to the same decision. */
export interface Judge {
  isClear(low: number, high: number, error: number): boolean
}

/** Cuts the samples into windows, each just long enough for its noise, so that no time scale has to be configured. */
export class Meter {
  private window = new Window()
  private opens = -Infinity
  private lag = 0
  /** That of exponential latency, until there is a measurement. */
  private variance = 1

  /** Returns the window that the sample completes, if any. */
  add(sample: Sample, judge: Judge): Window | undefined {
    if (sample.now < this.opens) return undefined
    const { window } = this
    window.add(sample)
    if (!this.isComplete(window, judge)) return undefined
    if (window.cost < Infinity) this.variance += (window.variance - this.variance) * VARIANCE_GAIN
    this.lag = window.lag
    this.restart(sample.now)
    return window
  }

  /** The limit has changed. The next window opens once the calls admitted under the old one have ended. */
  restart(now: number): void {
    this.window = new Window()
    this.opens = now + this.lag
  }

  private isComplete(window: Window, judge: Judge): boolean {
    const { calls } = window
    if (calls < MIN_CALLS || window.to - window.from < Math.max(MIN_MILLIS, window.lag)) return false
    const { cost } = window
    const error = window.error = Math.sqrt(Math.max(window.variance, this.variance) / calls)
    if (error <= PRECISION || cost === Infinity || window.rounds >= MAX_ROUNDS) return true
    const margin = 1 + SIGMAS * error
    return judge.isClear(cost / margin, cost * margin, error)
  }
}
