import { isSame, Probe, untilProbe } from "./Probe.ts"
import type { Call, SampleWindow } from "./SampleWindow.ts"
import { type EarlyStop, PRECISION, SIGMAS, WindowCollector } from "./WindowCollector.ts"

/** The cost to aim for, as a multiple of the unloaded cost. Above 1, so that noise never leaves the dependency idle. */
const TOLERANCE = 1.2
/** The target gains this times the root of the limit. That favours small limits, so instances tend to equal shares. */
const HEADROOM = 0.7
/** While peak use is below this share of the limit, the limit refuses nothing, so latency says nothing about it. */
const IN_USE = 0.75
/** Up to this multiple of the unloaded cost, which is two standard errors, there is no sign of crowding. */
const UNCROWDED = 1.1
/** After this many uncrowded windows in a row, capacity is probably far off and the limit grows by `FAST_GROWTH`. */
const UNCROWDED_WINDOWS = 3
/** The largest step after which a dependency that was uncrowded still costs less than `CROWDED`. */
const FAST_GROWTH = 1.5
/** At twice the unloaded cost, acting soon matters more than measuring well. */
const CROWDED = 2
/** One cut takes the usual limit, about 1.4 times capacity, safely below capacity. */
const CUT = 0.55
/** A target below this share of the recent limit is more than noise: the dependency has changed, so a probe starts. */
const SHARP_DROP = 0.6
/** The first cost seen may already be crowded. A probe checks it after this many windows that do not rule that out. */
const WINDOWS_BEFORE_FIRST_PROBE = 2
/** Above this share of timeouts the limit is cut even if it is underused. */
const MOSTLY_TIMEOUTS = 0.5
/** A cut lowers a crowded cost by 45%, which shows even with this error. It takes half the calls of `PRECISION`. */
const PROBE_PRECISION = 0.07
/** How far one window moves the estimate of the unloaded cost towards its own cost, from 0 to 1. */
const GAIN = {
  /** Enough to follow changes over a day, and too little to follow other instances into an overload. */
  underused: 0.03,
  /** A window that reads below the estimate. With a gain of 1, the estimate would end up at the lowest noise. */
  lowReading: 0.3,
  /** A probe that agrees with the estimate, and reads a little lower. The two are averaged. */
  confirmed: 0.5,
  /** A probe that reads high may have met the load of other instances. More gain would push them all up. */
  highReading: 0.2,
  /** The same after a sharp drop, when the greater risk is an estimate so low that the limit keeps falling. */
  afterSharpDrop: 0.7,
  /** A probe that did not lower the cost, when the one before it, if any, did not either. */
  noRelief: 0.5
}

/** The range that the limit moves in, and where it starts. */
export type Range = Readonly<Record<"min" | "max" | "initial", number>>

/**
 * Steers the limit so that the cost of a success stays a little above the unloaded cost, which it learns from quiet
 * times and from probes. It decides once for each window.
 */
export class Controller implements EarlyStop {
  private readonly range: Range
  private readonly collector = new WindowCollector()
  private limit: number
  private unloadedCost = Infinity
  private latest: SampleWindow | undefined = undefined
  private probe: Probe | undefined = undefined
  private probeAt = Infinity
  /** The highest limit since the last probe. */
  private highestLimit = 0
  /** After an outage the limit doubles back up to here. */
  private recoveryTarget = 0
  private uncrowdedWindows = 0
  private windowsBeforeFirstProbe = WINDOWS_BEFORE_FIRST_PROBE
  /**
   * The gain for the next probe that does not lower the cost. Such a probe can mislead, since one of many instances
   * cannot relieve a crowded dependency alone. So this is 1 only after underuse, and low after a probe found crowding.
   */
  private noReliefGain = GAIN.noRelief

  constructor(range: Range) {
    this.range = range
    this.limit = range.initial
  }

  /** Takes a call that has ended and returns the next limit. */
  next(call: Call): number {
    if (call.now >= this.probeAt) return this.startRoutineProbe(call)
    const window = this.collector.add(call, this)
    if (window === undefined) return this.limit
    this.probeAt = Infinity
    const limit = this.decide(window, call)
    this.latest = window
    return this.moveTo(limit)
  }

  isDecisive(low: number, high: number, error: number): boolean {
    const crowded = this.unloadedCost * CROWDED
    if (this.limit < this.recoveryTarget) return high < crowded
    if (this.probe !== undefined) return error <= PROBE_PRECISION && low > this.unloadedCost * TOLERANCE
    return low > crowded || (this.uncrowdedWindows >= UNCROWDED_WINDOWS && high * FAST_GROWTH < crowded)
  }

  private moveTo(limit: number): number {
    // Below a call's weight no such call would run, and no sample would ever raise the limit again.
    const { heaviest, idleReserved } = this.latest!
    return this.limit = Math.min(this.range.max, Math.max(this.range.min, heaviest + idleReserved, limit))
  }

  private decide(window: SampleWindow, call: Call): number {
    const { cost, timeoutRate } = window
    // Failures alone say nothing about load. They are for a breaker to judge.
    if (cost === Infinity) return timeoutRate > 0 ? this.backOff() : this.limit
    if (this.probe !== undefined) return this.continueProbe(this.probe, window)
    const inUse = window.peakUse >= Math.round(this.limit) * IN_USE
    if (inUse && this.limit < this.recoveryTarget) return this.recover(cost)
    if (this.unloadedCost === Infinity) this.unloadedCost = cost
    if (inUse) return this.steer(window, call)
    if (timeoutRate > MOSTLY_TIMEOUTS) return this.backOff()
    this.noReliefGain = 1
    this.learn(cost, GAIN.underused)
    return this.limit
  }

  private steer(window: SampleWindow, { now, wallClock }: Call): number {
    const { limit } = this
    // A window that ended early may have done so because it read low by chance.
    const atMost = window.cost * (1 + SIGMAS * Math.max(0, window.error - PRECISION))
    if (atMost < this.unloadedCost) this.learn(atMost, GAIN.lowReading)
    const crowding = window.cost / this.unloadedCost
    const target = limit * TOLERANCE / crowding + HEADROOM * Math.sqrt(limit)
    this.highestLimit = Math.max(this.highestLimit, limit)
    if (target < this.highestLimit * SHARP_DROP) return this.startProbe()
    this.uncrowdedWindows = crowding < UNCROWDED ? this.uncrowdedWindows + 1 : 0
    // A steady cost under a growing limit shows that there is room. At `max` it could be steadily crowded, so probe.
    if (this.uncrowdedWindows === 0 || (limit === this.range.max && window.peakUse >= limit)) {
      if (--this.windowsBeforeFirstProbe === 0) return this.startProbe(window)
      this.probeAt = now + untilProbe(window, wallClock)
    }
    // Going half of the way halves the effect of one window's noise.
    return this.uncrowdedWindows >= UNCROWDED_WINDOWS ? Math.max(target, limit * FAST_GROWTH) : (limit + target) / 2
  }

  private startRoutineProbe({ idleReserved, inFlight, now }: Call): number {
    this.probeAt = Infinity
    // The load has gone since the probe was planned.
    if (inFlight + idleReserved < this.limit * CUT) return this.limit
    this.collector.restart(now)
    return this.moveTo(this.startProbe(this.latest))
  }

  private startProbe(before?: SampleWindow): number {
    this.probe = new Probe(this.limit, before)
    this.highestLimit = this.uncrowdedWindows = this.recoveryTarget = 0
    return this.limit * CUT
  }

  private continueProbe(probe: Probe, window: SampleWindow): number {
    const levelled = probe.levelsOff(window)
    const confirmed = isSame(window.cost, this.unloadedCost)
    if (!confirmed && !levelled) return this.limit * CUT
    this.probe = undefined
    const noRelief = !confirmed && !probe.loweredCost
    this.learn(window.cost, Math.max(this.gainOf(probe, window.cost, confirmed), noRelief ? this.noReliefGain : 0))
    // If the probe before found crowding, other instances may only have been slow to cut this time, so stay low.
    const undo = noRelief ? this.noReliefGain > GAIN.highReading : confirmed && probe.isRoutine
    if (noRelief) this.noReliefGain = GAIN.noRelief
    if (probe.loweredCost) this.noReliefGain = GAIN.highReading
    if (undo) return probe.limitBefore
    // Little's law: the calls in flight that give the best throughput seen, at the cost to aim for.
    const needed = probe.bestThroughput * this.unloadedCost * TOLERANCE + window.idleReserved
    return Math.min(probe.limitBefore, Math.max(this.limit, needed))
  }

  private gainOf(probe: Probe, cost: number, confirmed: boolean): number {
    if (cost < this.unloadedCost) return confirmed ? GAIN.confirmed : 1
    if (confirmed || probe.isRoutine) return GAIN.highReading
    // Other adaptive instances would not hold the cost above `CROWDED`, so the dependency has really become slower.
    return cost > this.unloadedCost * CROWDED ? 1 : GAIN.afterSharpDrop
  }

  /** Calls time out. As in TCP, half of the limit that they began at is taken to be safe to return to. */
  private backOff(): number {
    const backingOff = this.recoveryTarget > 0 && this.latest!.timeoutRate > 0
    if (!backingOff) this.recoveryTarget = (this.probe?.limitBefore ?? this.limit) / 2
    this.probe = undefined
    this.highestLimit = this.uncrowdedWindows = 0
    return this.limit * CUT
  }

  private recover(cost: number): number {
    if (cost < this.unloadedCost * CROWDED) return Math.min(this.recoveryTarget, this.limit * 2)
    this.recoveryTarget *= CUT
    return this.limit
  }

  private learn(cost: number, gain: number): void {
    this.unloadedCost *= (cost / this.unloadedCost) ** gain
  }
}

/** The algorithm of `Limit.adaptive`. */
export const adaptive = (range: Range): (call: Call) => number => {
  const controller = new Controller(range)
  return (call) => controller.next(call)
}
