/** Parts that have to start failing in a row. With a third of all parts dead, chance does that once in billions. */
export const STREAK = 20

/** Where streaks often end in a success, dead parts make most of the calls, and only a longer streak means anything. */
const TIMES_LONGEST = 4
const MAX_STREAK = 100

/** The share of the calls that started during a streak that must be in it. The rest may be slow successes. */
const DENSITY = 0.9

/** The weight of the latest success in the averages below. */
const WEIGHT = 0.02

/** Among this many parts, dead ones that made most of the calls would be seen to call twice. */
const MANY_PARTS = 1000

/** How a part's previous call went, if it had one. */
export type LastCall = "good" | "bad" | undefined

/** Bad calls with no success among them, by the order in which they started. */
interface Streak {
  parts: number
  calls: number
  first: number
  last: number
}

/**
 * Tells sick parts from a sick whole, where the parts are the keys of a partition or the partitions of a dependency.
 * Failures are widespread in three cases:
 *
 * - Every part in use is failing.
 * - Part after part begins to fail, with no success between. This needs no part to call twice.
 * - Most parts are failing, and not just because dead parts call more often than the rest: the parts that fail also
 *   succeed at times, or hardly any part calls twice.
 */
export class Outage {
  private partsInUse = 0
  private partsFailing = 0
  private started = 0
  private newestGood = -1
  private streak: Streak | undefined = undefined
  private isStreakLong = false
  /** The longest recent streak that a success ended. */
  private longest = 0
  /** The share of recent successes that came from a part whose last call was bad. */
  private recoveries = 0
  /** The share of recent calls that were not their part's first. */
  private repeats = 0

  get parts(): number {
    return this.partsInUse
  }

  get isWidespread(): boolean {
    return this.isStreakLong || (this.partsFailing === this.partsInUse && this.streak !== undefined) || this.isPartial
  }

  /** The third case, which is the only one that a success does not disprove. */
  get isPartial(): boolean {
    const parts = this.partsInUse
    // The square root keeps a small sample from looking like a majority by chance.
    const isMost = parts > 0 && this.partsFailing >= Math.min(parts, parts / 2 + Math.sqrt(parts))
    return isMost && (this.recoveries > 1 / 3 || (parts >= MANY_PARTS && this.repeats < 0.01))
  }

  count(parts: number, failing: number): void {
    this.partsInUse += parts
    this.partsFailing += failing
  }

  /** Numbers a call that starts. In the order of ending, the timeouts of dead parts would look like a streak. */
  start(): number {
    return this.started++
  }

  /** Takes a number back, or the calls that a full bulkhead refuses would read as gaps in a streak. */
  ignore(): void {
    this.newestGood = Math.min(this.newestGood, --this.started - 1)
  }

  record(call: number, isBad: boolean, last: LastCall): void {
    this.repeats += (Number(last !== undefined) - this.repeats) / MANY_PARTS
    if (isBad) this.recordBad(call, last === "bad")
    else this.recordGood(call, last === "bad")
  }

  private recordGood(call: number, wasBad: boolean): void {
    this.newestGood = Math.max(this.newestGood, Math.min(call, this.started - 1))
    this.recoveries += WEIGHT * (Number(wasBad) - this.recoveries)
    this.longest *= 1 - WEIGHT
    // A call from before a long streak does not show that the outage is over.
    if (this.streak === undefined || (this.isStreakLong && call < this.streak.first)) return
    if (!this.isStreakLong) this.longest = Math.max(this.longest, this.streak.parts)
    this.endStreak()
  }

  endStreak(): void {
    this.streak = undefined
    this.isStreakLong = false
  }

  /** A part whose last call was bad too does not lengthen a streak, as the retries to dead keys come together. */
  private recordBad(call: number, wasBad: boolean): void {
    if (call < this.newestGood) return
    const streak = this.streak ??= { parts: 0, calls: 0, first: call, last: call }
    streak.calls++
    streak.first = Math.min(streak.first, call)
    streak.last = Math.max(streak.last, call)
    if (!wasBad) streak.parts++
    if (streak.parts < Math.min(STREAK + TIMES_LONGEST * this.longest, MAX_STREAK)) return
    this.isStreakLong ||= streak.calls >= DENSITY * (streak.last - streak.first + 1)
  }
}
