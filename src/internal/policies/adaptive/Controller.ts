import type { Bounds, Sample } from "../../../Limit.ts"
import { type Judge, Meter, PRECISION, SIGMAS } from "./Meter.ts"
import { isSame, Probe, untilProbe } from "./Probe.ts"
import type { Window } from "./Window.ts"

/** The cost to aim for, over the unloaded cost. It is above 1 so that noise never leaves the dependency idle. */
const TOLERANCE = 1.2
/** Times the root of the limit, added to the aim. It favours small limits, so instances drift towards equal shares. */
const HEADROOM = 0.7
/** A limit whose peak use is below this share holds nothing back, so latency says nothing about it. */
const IN_USE = 0.75
/** Up to this cost over the unloaded cost, two standard errors, there is no sign of crowding. */
const CALM = 1.1
/** After this many calm windows in a row, capacity is probably far off and the limit grows by `SPRINT`. */
const CALM_WINDOWS = 3
/** The largest step that overshoots a calm dependency's capacity by less than `CROWDED`. */
const SPRINT = 1.5
/** At twice the unloaded cost, acting soon matters more than measuring well. */
const CROWDED = 2
/** One cut takes the usual limit, about 1.4 times capacity, safely below capacity. */
const CUT = 0.55
/** Noise does not take the aim below this share of the recent limit, so the dependency has changed: probe. */
const ALARM = 0.6
/** The first cost seen may already be crowded, so a probe checks it as soon as this many windows leave that open. */
const DOUBTS = 2
/** When most calls time out, the dependency is in trouble however few they are. */
const MOSTLY = 0.5
/** A cut lowers a crowded cost by 45%, which this error still shows, and it takes half the calls of a precise window. */
const PROBE_PRECISION = 0.07
/** How far a window moves the unloaded cost towards its own, when that is less than all of the way. */
const TRUST = {
  /** Enough to follow the hours of a day, and too little to follow other instances into an overload. */
  underused: 0.03,
  /** Taking every low reading whole would collect the noise. */
  cheaper: 0.3,
  /** Two measurements of the same thing are averaged. */
  confirmed: 0.5,
  /** A probe that reads high may have met the load of other instances. Believing it would ratchet them all up. */
  dearer: 0.2,
  /** The same risk after an alarm, weighed against a limit that withers under too low a figure. */
  alarmed: 0.7,
  /** A probe that did not help, when the one before it, if any, did not either. */
  unhelped: 0.5
}

/**
 * Steers the limit so that the cost of a success stays a little above the unloaded cost, which it learns from quiet
 * times and from probes. It decides once for each window.
 */
export class Controller implements Judge {
  private readonly bounds: Bounds
  private readonly meter = new Meter()
  private limit: number
  private unloaded = Infinity
  private latest: Window | undefined = undefined
  private probe: Probe | undefined = undefined
  private probeAt = Infinity
  /** The highest limit since the last probe. */
  private highest = 0
  /** After an outage the limit doubles back up to here. */
  private regain = 0
  private calm = 0
  private doubts = DOUBTS
  /**
   * The trust in the next probe that does not help. One of many instances cannot bring a crowded cost down by itself,
   * so the trust is whole only once after each spell of underuse, and low after a probe that did find crowding.
   */
  private faith = TRUST.unhelped

  constructor(bounds: Bounds) {
    this.bounds = bounds
    this.limit = bounds.initial
  }

  /** Takes a sample and returns the next limit. */
  next(sample: Sample): number {
    if (sample.now >= this.probeAt) return this.probeOnTime(sample)
    const window = this.meter.add(sample, this)
    if (window === undefined) return this.limit
    this.probeAt = Infinity
    const limit = this.decide(window, sample)
    this.latest = window
    return this.moveTo(limit)
  }

  isClear(low: number, high: number, error: number): boolean {
    const crowded = this.unloaded * CROWDED
    if (this.limit < this.regain) return high < crowded
    if (this.probe !== undefined) return error <= PROBE_PRECISION && low > this.unloaded * TOLERANCE
    return low > crowded || (this.calm >= CALM_WINDOWS && high * SPRINT < crowded)
  }

  private moveTo(limit: number): number {
    // Below a call's weight no such call would run, and no sample would ever raise the limit again.
    const { heaviest, idleReserved } = this.latest!
    return this.limit = Math.min(this.bounds.max, Math.max(this.bounds.min, heaviest + idleReserved, limit))
  }

  private decide(window: Window, sample: Sample): number {
    const { cost, timeoutRate } = window
    // Failures alone say nothing about load. They are for a breaker to judge.
    if (cost === Infinity) return timeoutRate > 0 ? this.retreat() : this.limit
    if (this.probe !== undefined) return this.descend(this.probe, window)
    const inUse = window.used >= Math.round(this.limit) * IN_USE
    if (inUse && this.limit < this.regain) return this.recover(cost)
    if (this.unloaded === Infinity) this.unloaded = cost
    if (inUse) return this.steer(window, sample)
    if (timeoutRate > MOSTLY) return this.retreat()
    this.faith = 1
    this.learn(cost, TRUST.underused)
    return this.limit
  }

  private steer(window: Window, { now, wallClock }: Sample): number {
    const { limit } = this
    // A window that ended early may have done so because it read low by chance.
    const atMost = window.cost * (1 + SIGMAS * Math.max(0, window.error - PRECISION))
    if (atMost < this.unloaded) this.learn(atMost, TRUST.cheaper)
    const crowding = window.cost / this.unloaded
    const aim = limit * TOLERANCE / crowding + HEADROOM * Math.sqrt(limit)
    this.highest = Math.max(this.highest, limit)
    if (aim < this.highest * ALARM) return this.startProbe()
    this.calm = crowding < CALM ? this.calm + 1 : 0
    // Calm while growing shows that there is room. Calm while held at `max` could be a crowded cost taken for unloaded.
    if (this.calm === 0 || (limit === this.bounds.max && window.used >= limit)) {
      if (--this.doubts === 0) return this.startProbe(window)
      this.probeAt = now + untilProbe(window, wallClock)
    }
    // Going half of the way halves the effect of one window's noise.
    return this.calm >= CALM_WINDOWS ? Math.max(aim, limit * SPRINT) : (limit + aim) / 2
  }

  private probeOnTime({ idleReserved, inFlight, now }: Sample): number {
    this.probeAt = Infinity
    // The load has gone since the probe was planned.
    if (inFlight + idleReserved < this.limit * CUT) return this.limit
    this.meter.restart(now)
    return this.moveTo(this.startProbe(this.latest))
  }

  private startProbe(before?: Window): number {
    this.probe = new Probe(this.limit, before)
    this.highest = this.calm = this.regain = 0
    return this.limit * CUT
  }

  private descend(probe: Probe, window: Window): number {
    const levelled = probe.levelsOff(window)
    const confirmed = isSame(window.cost, this.unloaded)
    if (!confirmed && !levelled) return this.limit * CUT
    this.probe = undefined
    const inVain = !confirmed && !probe.helped
    this.learn(window.cost, Math.max(this.trustIn(probe, window.cost, confirmed), inVain ? this.faith : 0))
    // Where the probe before found crowding, other instances may only have been slow to step back this time.
    const undo = inVain ? this.faith > TRUST.dearer : confirmed && probe.isRoutine
    if (inVain) this.faith = TRUST.unhelped
    if (probe.helped) this.faith = TRUST.dearer
    if (undo) return probe.from
    // Little's law: the calls in flight that give the best throughput seen, at the cost to aim for.
    const needed = probe.throughput * this.unloaded * TOLERANCE + window.idleReserved
    return Math.min(probe.from, Math.max(this.limit, needed))
  }

  private trustIn(probe: Probe, cost: number, confirmed: boolean): number {
    if (cost < this.unloaded) return confirmed ? TRUST.confirmed : 1
    if (confirmed || probe.isRoutine) return TRUST.dearer
    // Instances like this one do not keep a dependency crowded, so then it has really become slower.
    return cost > this.unloaded * CROWDED ? 1 : TRUST.alarmed
  }

  /** Calls time out. As in TCP, half of the limit that they began at is taken to be safe to return to. */
  private retreat(): number {
    const retreating = this.regain > 0 && this.latest!.timeoutRate > 0
    if (!retreating) this.regain = (this.probe?.from ?? this.limit) / 2
    this.probe = undefined
    this.highest = this.calm = 0
    return this.limit * CUT
  }

  private recover(cost: number): number {
    if (cost < this.unloaded * CROWDED) return Math.min(this.regain, this.limit * 2)
    this.regain *= CUT
    return this.limit
  }

  private learn(cost: number, trust: number): void {
    this.unloaded *= (cost / this.unloaded) ** trust
  }
}
