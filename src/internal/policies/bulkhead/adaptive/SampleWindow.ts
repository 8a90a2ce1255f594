import type { Sample } from "../algorithm.ts"

/** Below a millisecond, differences are the event loop's and not the dependency's. It also keeps ratios finite. */
const MIN_LATENCY = 1
/** Fewer calls than this say nothing about their own variance. */
const MIN_CALLS = 10
/** A shorter window could lie wholly inside one pause for garbage collection. */
const MIN_MILLIS = 100
/** The relative standard error to reach: a third of the smallest difference that a probe tells apart. */
const PRECISION = 0.05
/** Precision is waited for only so long. Slow calls then get one window a round trip, and smaller steps if it is noisy. */
const PATIENCE_MILLIS = 1500
/** A probe's reading lasts, so it goes on until it has this error, or has taken both this time and these round trips. */
const PROBE = { error: 0.08, millis: 5000, roundTrips: 3.5 }

/** Sums over the calls that ended in one stretch of time. */
export class SampleWindow {
  calls = 0
  succeeded = 0
  timedOut = 0
  /** The most permits that were in use, or reserved, as a call started. */
  peak = 0
  /** As of the latest call. */
  idleReserved = 0
  /** The relative variance of one call's cost in earlier windows. This one may miss the rare slow calls. */
  private readonly usualVariance: number
  private from = 0
  private to = 0
  private inFlight = 0
  private worked = 0
  private waited = 0
  /** Sums for successes and timeouts only. A failure does not show the time to succeed. */
  private readonly latencies = { sum: 0, squares: 0 }
  private readonly roots = { weight: 0, sum: 0, squares: 0 }

  constructor(usualVariance: number) {
    this.usualVariance = usualVariance
  }

  add({ idleReserved, inFlight, latency, limit, now, outcome, waited }: Sample): void {
    const millis = Math.max(MIN_LATENCY, latency)
    if (this.calls++ === 0) this.from = now
    this.to = now
    this.idleReserved = idleReserved
    this.worked += millis
    this.waited += waited
    this.inFlight += inFlight
    this.peak = Math.max(this.peak, inFlight + idleReserved)
    if (outcome === "failed") return
    if (outcome === "succeeded") this.succeeded++
    else this.timedOut++
    this.latencies.sum += millis
    this.latencies.squares += millis * millis
    // While the load grows, too many of the calls that end are quick ones, and while it falls too few. Dividing by the
    // load that a call started under undoes that. The floor keeps the first calls of a burst from deciding alone.
    const weight = 1 / Math.max(inFlight, limit / 2)
    const root = Math.cbrt(millis)
    this.roots.weight += weight
    this.roots.sum += root * weight
    this.roots.squares += root * root * weight
  }

  isComplete(purpose: "growth" | "steering" | "probe"): boolean {
    const { span } = this
    if (this.calls < MIN_CALLS || span < MIN_MILLIS || span < this.latency) return false
    const { error } = this
    if (error <= PRECISION || this.succeeded === 0 || purpose === "growth") return true
    if (span < PATIENCE_MILLIS) return false
    return purpose !== "probe" || error <= PROBE.error ||
      span >= Math.max(PROBE.millis, PROBE.roundTrips * this.latency)
  }

  get span(): number {
    return this.to - this.from
  }

  /**
   * Typical milliseconds for each success. Latencies are averaged as cube roots: a plain mean is ruled by a few slow
   * calls, and a minimum or median sees only one side of a mix. Failures add up to as much again, so failing fast never
   * looks like health, and a provider's 429s do not drive the limit far below what it accepts.
   */
  get cost(): number {
    if (this.succeeded === 0) return Infinity
    return (this.roots.sum / this.roots.weight) ** 3 * (this.timed / this.succeeded) * (2 - this.timed / this.calls)
  }

  /** The relative variance of `cost` for one call. Cubing triples a relative error, and so the variance is nine times. */
  get variance(): number {
    if (this.succeeded === 0) return this.usualVariance
    const { squares, sum, weight } = this.roots
    return 9 * Math.max(0, squares * weight / (sum * sum) - 1) + (this.timed / this.succeeded - 1)
  }

  /** The relative standard error of `cost`. */
  get error(): number {
    return Math.sqrt(Math.max(this.variance, this.usualVariance) / Math.max(1, this.timed))
  }

  /** How long a new limit takes to show: the root mean square of the latency, as slow calls hold permits longest. */
  get lag(): number {
    return Math.sqrt(this.latencies.squares / Math.max(1, this.timed))
  }

  /** The mean of the permits in use or reserved. */
  get load(): number {
    return this.inFlight / this.calls + this.idleReserved
  }

  /** Successful work per millisecond, by Little's law. */
  get throughput(): number {
    return this.inFlight / this.calls / this.cost
  }

  /** The peak, scaled down by the time that permits spent in local waits. */
  get peakUse(): number {
    return this.peak * this.worked / (this.worked + this.waited)
  }

  private get timed(): number {
    return this.succeeded + this.timedOut
  }

  private get latency(): number {
    return this.latencies.sum / Math.max(1, this.timed)
  }
}
