/** Parts that have to start failing in a row. With a third of all parts dead, that is rarer than one in a million. */
const STREAK = 20

/** The share of the calls that started during a streak that must be in it. The rest may be slow successes. */
const DENSITY = 0.9

/**
 * Tells a few sick parts from a sick whole, where the parts are the keys of a partition or the partitions of a
 * dependency. Failures are widespread when most parts are failing, or when part after part begins to.
 */
export class Outage {
  private partsInUse = 0
  private partsFailing = 0
  private started = 0
  private streak = { parts: 0, calls: 0, first: Infinity, last: -Infinity }
  private hasStreak = false

  get parts(): number {
    return this.partsInUse
  }

  /** The margin keeps a small sample from looking like a majority by chance. */
  get isWidespread(): boolean {
    const parts = this.partsInUse
    return this.hasStreak || this.partsFailing >= Math.min(parts, parts / 2 + Math.sqrt(parts))
  }

  count(parts: number, failing: number): void {
    this.partsInUse += parts
    this.partsFailing += failing
  }

  /** A number for a call that starts. Failures that are slow to come would look like a streak in the order of ending. */
  nextCall(): number {
    return this.started++
  }

  recordGood(): void {
    this.hasStreak = false
    if (this.streak.calls > 0) this.endStreak()
  }

  /** `isNew` is false for a part whose last call was bad too, as the retries to dead keys come together. */
  recordBad(call: number, isNew: boolean): void {
    const { streak } = this
    streak.calls++
    streak.first = Math.min(streak.first, call)
    streak.last = Math.max(streak.last, call)
    if (!isNew || ++streak.parts < STREAK) return
    this.hasStreak ||= streak.calls >= DENSITY * (streak.last - streak.first + 1)
    this.endStreak()
  }

  private endStreak(): void {
    this.streak = { parts: 0, calls: 0, first: Infinity, last: -Infinity }
  }
}
