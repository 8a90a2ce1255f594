/** A window is judged once it has lasted this long and seen this many calls, so that chance does not decide it. */
const WINDOW_MILLIS = 300
const WINDOW_CALLS = 20

/** Windows in a row in which a long queue did not shrink. A burst fills the first, and shrinks in the next. */
const STANDING_AFTER = 3

/** With fewer arrivals than this for each departure, a short queue would refuse more than the overload does. */
const STILL_OVERLOADED = 1.1

/** A short queue still has work for the permits while the event loop is away for this long, and a few calls at least. */
const SHORT_MILLIS = 20
const SHORT_CALLS = 4

/** Each call moves the usual duration by this share, and none is estimated before that many have ended. */
const SMOOTHING = 0.1
const MIN_SAMPLES = 3

/**
 * Tells a queue that absorbs a burst from one that stands, and estimates how long a waiter has before it.
 *
 *     absorbing ── long and not shrinking for three windows ──▶ standing: kept short
 *         ▲──────── arrivals fall to the rate of departures, or it has had room for a window ──┘
 */
export class Backlog {
  private samples = 0
  /** A mean of logarithms, which one download among quick calls hardly moves. It errs towards letting calls wait. */
  private logDuration = 0
  private strikes = 0
  private windowStart = 0
  private arrivals = 0
  private departures = 0
  private lastLongAt = -Infinity

  get isStanding(): boolean {
    return this.strikes >= STANDING_AFTER
  }

  /** How long a call usually holds its permit. Zero until that is known. */
  get workMillis(): number {
    return this.samples < MIN_SAMPLES ? 0 : Math.expm1(this.logDuration)
  }

  waitMillis(ahead: number, limit: number): number {
    return limit === 0 ? 0 : ahead * this.workMillis / limit
  }

  /** The length that keeps `limit` permits busy, and adds about one call's duration to each call. */
  shortLength(limit: number): number {
    return Math.max(SHORT_CALLS, Math.ceil(limit * Math.max(1, SHORT_MILLIS / Math.max(1, this.workMillis))))
  }

  departed(heldMillis: number): void {
    this.departures++
    this.logDuration += (Math.log1p(heldMillis) - this.logDuration) * Math.max(SMOOTHING, 1 / ++this.samples)
  }

  /** A call has come, and found `queued` others waiting. */
  arrived(now: number, queued: number, limit: number): void {
    const length = Math.max(WINDOW_MILLIS, this.workMillis)
    const isLong = queued >= this.shortLength(limit)
    // A standing queue is kept short, so it often has room for a moment.
    if (!isLong && (!this.isStanding || now - this.lastLongAt > length)) return this.beginWindow(now, 0)
    if (isLong) this.lastLongAt = now
    this.arrivals++
    if (now - this.windowStart < length || Math.max(this.arrivals, this.departures) < WINDOW_CALLS) return
    const keepsUp = this.arrivals >= this.departures * (this.isStanding ? STILL_OVERLOADED : 1)
    this.beginWindow(now, keepsUp ? this.strikes + 1 : 0)
  }

  private beginWindow(now: number, strikes: number): void {
    this.strikes = strikes
    this.windowStart = now
    this.arrivals = this.departures = 0
  }
}
