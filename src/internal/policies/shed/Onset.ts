/** A pause of any length is one window, so it cannot look like growth that goes on. */
const WINDOW = 40

/** Windows in a row, after the one in which the queue formed. Random arrivals below capacity seldom manage as many. */
const GROWING = 3

/** A shorter wait than this harms nobody enough to refuse a call for it. */
const TOLERATED_WAIT = 80

/** The windows over which a queue that neither grows nor drains is judged: about a second. */
const STANDING = 25

/** A queue drains if it loses this share of the calls that start. */
const DRAINING = 0.05

/**
 * Tells overload from a burst or a pause. Those leave a queue that shrinks, however long it is. Overload keeps it
 * growing, or standing.
 */
export class Onset {
  private windowEnd = -Infinity
  private windows = 0
  private peak = 0
  private growing = 0
  /** The least length in the current run of `STANDING` windows, and in the run before it. */
  private least = Infinity
  private leastBefore = Infinity
  private starts = 0

  /** The queue has just formed. */
  reset(now: number): void {
    this.windowEnd = now + WINDOW
    this.windows =
      this.peak =
      this.growing =
      this.starts =
      this.leastBefore =
        0
    this.least = Infinity
  }

  /** Takes the queue's state after `started` more calls have left it, and says whether this is overload. */
  observe(now: number, length: number, longestWait: number, started: number): boolean {
    this.starts += started
    if (now < this.windowEnd) return false
    this.windowEnd = now + WINDOW
    this.growing = this.windows++ > 0 && length > this.peak ? this.growing + 1 : 0
    this.peak = Math.max(this.peak, length)
    if (this.windows === 2) this.leastBefore = length
    if (this.windows >= 2) this.least = Math.min(this.least, length)
    return (this.isStanding(length) || this.growing >= GROWING) && longestWait > TOLERATED_WAIT
  }

  private isStanding(length: number): boolean {
    if (this.windows % STANDING !== 0) return false
    // The first run has none before it, and is compared with its own beginning.
    const drained = this.leastBefore - (this.windows === STANDING ? length : this.least)
    const isStanding = drained < this.starts * DRAINING
    this.leastBefore = this.least
    this.least = Infinity
    this.starts = 0
    return isStanding
  }
}
