import type { Algorithm, Bounds, Sample } from "../algorithm.ts"
import { agreesWith, Probe, untilProbe } from "./Probe.ts"
import { SampleWindow } from "./SampleWindow.ts"
import { UnloadedCost } from "./UnloadedCost.ts"

// The constants were chosen in simulations like those of `npm run bench:limits`. Try a change on several seeds, and on several instances.

/** The cost to aim for, as a multiple of the unloaded cost. Above 1, so that noise never leaves the dependency idle. */
const TOLERANCE = 1.2
/** The target gains this times the root of the load. That favours small limits, so instances tend to equal shares. */
const HEADROOM = 0.6
/**
 * A step goes this share of the way to the target, as its effect shows a window late. Under lasting load a step down
 * goes all the way, as the other instances' steps up add to the crowding. `halvedAt` is a window's error.
 */
const STEP = { share: 0.7, halvedAt: 0.22 }
/** While peak use is below this share of the limit, the limit refuses nothing, so latency says nothing about it. */
const IN_USE = 0.7
/** An underused window counts for this much: enough to follow a drift, too little to follow others into an overload. */
const UNDERUSED_WORTH = 0.1
/** A cost shows no crowding if it exceeds the unloaded one by less than this share, or this many standard errors. */
const UNCROWDED = { share: 0.05, errors: 1.25 }
/** After this many uncrowded windows capacity is probably far off. Two more steps pass before crowding shows. */
const GROWTH = { after: 2, factor: 1.35 }
/** A probe turns calls away, so one crowded window, which noise can give, plans none. More would leave instances out. */
const CROWDED_WINDOWS = 2
/** Instances that steer like this one keep the cost below this multiple of the unloaded cost. */
const CROWDED = 2
/** One cut takes the usual limit, about 1.3 times capacity, safely below capacity. */
const CUT = 0.55
/** A cut that lowers the cost by this factor had more to take away than the usual crowding of about 1.3. */
const STEEP_FALL = 1.5
/** A target below this share of the recent load, by two standard errors, means that the dependency has changed. */
const SHARP_DROP = 0.55
/**
 * Under lasting load a window keeps this share of the recent load. An instance that slowly loses ground must not take
 * that for a sharp drop: it would probe alone, find no relief, and learn their crowding as the unloaded cost.
 */
const RECENT = 0.97
/** A window that reads clearly below the estimate moves it this share of the way. More would follow the lowest noise. */
const LOW_READING = 0.1

/**
 * Steers the limit so that the cost of a success stays a little above the unloaded cost, which it learns from quiet
 * times and from probes. It decides once for each window.
 */
class Controller {
  /** Read at each step, as they can change. */
  private readonly bounds: Bounds
  private readonly unloaded = new UnloadedCost()
  private window = new SampleWindow(this.unloaded.variance)
  private latest: SampleWindow | undefined = undefined
  private opensAt = -Infinity
  private limit: number
  /** The limit during the latest window, under which most calls of the present one started. */
  private previousLimit: number
  /** The highest load that the dependency lately took well, or the limit if that was underused. */
  private recentLoad = 0
  /** How many windows in a row were uncrowded, or, if negative, crowded. */
  private streak = 0
  private probe: Probe | undefined = undefined
  private probeAt = Infinity
  /** The limit has been underused since the last probe, so a rise in cost is as likely to be slowness as crowding. */
  private hadRoom = false
  /** The first costs seen may already be crowded. Until underuse or a probe rules that out, a probe comes sooner. */
  private isChecked = false

  constructor(bounds: Bounds) {
    this.bounds = bounds
    this.limit = this.previousLimit = bounds.initial
  }

  next(call: Sample): number {
    const limit = this.limit = this.withinBounds(this.limit)
    if (call.now >= this.probeAt) return this.limit = this.withinBounds(this.startRoutineProbe(call))
    if (call.now < this.opensAt) return limit
    const { latest, window } = this
    window.add(call)
    const purpose = this.probe !== undefined ? "probe" : this.streak > GROWTH.after ? "growth" : "steering"
    if (!window.isComplete(purpose)) return limit
    this.unloaded.noteVariance(window)
    this.window = new SampleWindow(this.unloaded.variance)
    this.latest = window
    // The very first calls to end are the quick ones.
    if (latest !== undefined) this.limit = this.withinBounds(this.decide(window, latest, call))
    this.previousLimit = limit
    return this.limit
  }

  private withinBounds(limit: number): number {
    return Math.min(this.bounds.max, Math.max(this.bounds.min, limit))
  }

  private decide(window: SampleWindow, previous: SampleWindow, call: Sample): number {
    // Failures alone say nothing about load. They are for a breaker to judge.
    if (window.succeeded === 0) return window.timedOut > 0 ? this.cut(call) : this.limit
    if (this.probe !== undefined) return this.continueProbe(this.probe, window, call)
    const isInUse = window.peakUse >= Math.round(Math.min(this.limit, this.previousLimit)) * IN_USE
    if (isInUse) return this.steer(window, previous, call)
    if (window.timedOut > window.calls / 2) return this.cut(call)
    this.unloaded.include(window, this.unloaded.isSettled ? UNDERUSED_WORTH : 1)
    this.hadRoom = this.isChecked = true
    this.probeAt = Infinity
    this.streak = Math.min(this.streak, GROWTH.after)
    return this.recentLoad = this.limit
  }

  private steer(window: SampleWindow, previous: SampleWindow, call: Sample): number {
    const { limit, unloaded } = this
    const crowding = unloaded.value === Infinity ? 1 : window.cost / unloaded.value
    const error = unloaded.errorOfRatio(window)
    if (!unloaded.isSettled) unloaded.include(window)
    else if (crowding < 1 && !agreesWith(window, unloaded.value)) unloaded.moveTowards(window.cost, LOW_READING)
    // The target comes from the load that these calls met, so one that was slow to end does not cut the limit twice.
    const load = Math.min(window.peak, Math.max(limit, window.load))
    const target = load * TOLERANCE / crowding + HEADROOM * Math.sqrt(load)
    this.recentLoad = Math.max(this.recentLoad * (this.hadRoom ? 1 : RECENT), Math.min(limit, window.load, target))
    if (Math.min(limit, target * (1 + 2 * error)) < this.recentLoad * SHARP_DROP) {
      const probe = new Probe(Math.max(limit, this.recentLoad), window, false, agreesWith(window, previous.cost))
      // Where there was room until now, the dependency is as likely to be slow as crowded, so one cut is enough.
      return Math.min(this.hadRoom ? limit : target, this.cut(call, probe))
    }
    const isCrowded = crowding >= 1 + Math.max(UNCROWDED.share, UNCROWDED.errors * error)
    this.streak = isCrowded ? Math.min(0, this.streak) - 1 : Math.max(0, this.streak) + 1
    // A probe needs every instance to take part, so its plan outlives a low reading or two. A steady cost under a
    // growing limit shows that there is room, but at `max` it could be steadily crowded.
    if ((this.streak <= -CROWDED_WINDOWS || limit === this.bounds.max) && window.peak >= Math.round(limit)) {
      this.probeAt = call.now + untilProbe(window, call.wallClock, !this.isChecked)
    } else if (this.streak > GROWTH.after) this.probeAt = Infinity
    // Under lasting load, room may only be the other instances probing, so growth waits one more window.
    if (this.streak >= GROWTH.after + (this.hadRoom ? 0 : 1)) return Math.max(target, limit * GROWTH.factor)
    const share = target < limit && !this.hadRoom ? 1 : STEP.share
    return limit * (target / limit) ** (share / (1 + (window.error / STEP.halvedAt) ** 2))
  }

  private startRoutineProbe(call: Sample): number {
    this.probeAt = Infinity
    const hasLoadGone = call.inFlight + call.idleReserved < this.limit * CUT
    return hasLoadGone ? this.limit : this.cut(call, new Probe(this.limit, this.latest!, true))
  }

  /** Lowers the limit, for a probe or because calls time out. The next window opens once that has had its effect. */
  private cut({ now }: Sample, probe?: Probe): number {
    this.probe = probe
    this.probeAt = Infinity
    this.recentLoad = this.streak = 0
    this.window = new SampleWindow(this.unloaded.variance)
    this.opensAt = now + this.latest!.lag
    return this.limit * CUT
  }

  private continueProbe(probe: Probe, window: SampleWindow, call: Sample): number {
    const { limit, unloaded } = this
    const levelled = probe.levelsOff(window)
    const crowding = window.cost / unloaded.value
    // An unchecked estimate may itself be crowded, so meeting it proves nothing while the cost still falls steeply.
    const mayFallFurther = !this.isChecked && !levelled && probe.hasLoweredTo(window.cost, STEEP_FALL)
    const confirmed = !mayFallFurther && agreesWith(window, unloaded.value)
    // Where there was room until now, noise must not pass for relief: it has to be half of what the cuts could give.
    const relieved = probe.hasLoweredTo(window.cost, this.hadRoom ? Math.sqrt(probe.limitBefore / limit) : 1)
    this.probe = undefined
    // It was crowding, and steering can do the rest.
    if (!confirmed && !probe.isRoutine && relieved && crowding > 1 && crowding < CROWDED) return limit
    if (!confirmed && !levelled) return this.cut(call, probe)
    const isSlower = !confirmed && !relieved
    // One of many instances cannot relieve a crowded dependency, so believing every high reading would push them all
    // up without end. A doubtful reading is averaged with the estimate instead.
    const isSure = crowding < 1 || crowding > CROWDED || (isSlower && this.hadRoom)
    unloaded.moveTowards(window.cost, isSure && !confirmed ? 1 : 0.5)
    this.isChecked = true
    this.hadRoom = false
    if (isSlower || (confirmed && probe.isRoutine)) return probe.limitBefore
    // Little's law: the calls in flight that give the best throughput seen, at the cost to aim for.
    const needed = probe.bestThroughput * unloaded.value * TOLERANCE + window.idleReserved
    return Math.min(probe.limitBefore, Math.max(limit, needed))
  }
}

/** The algorithm of `Limit.adaptive`. */
export const adaptive = (bounds: Bounds): Algorithm => {
  const controller = new Controller(bounds)
  return (call) => controller.next(call)
}
