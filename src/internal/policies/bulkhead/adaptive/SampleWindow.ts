/** The part of a `Limit.Sample` that the algorithm reads. */
export interface Call
  extends Readonly<Record<"now" | "wallClock" | "latency" | "waited" | "weight" | "inFlight" | "idleReserved", number>>
{
  readonly outcome: "succeeded" | "failed" | "timedOut"
}

/** Below a millisecond, differences are the event loop's and not the dependency's. It also keeps ratios finite. */
const MIN_LATENCY = 1

/** Sums over the calls that ended while one limit was in force. */
export class SampleWindow {
  calls = 0
  /** When the first call ended, and the latest. */
  from = 0
  to = 0
  /** The greatest weight of a call. */
  heaviest = 0
  /** As of the latest call. */
  idleReserved = 0
  /** The relative standard error of `cost`. `WindowCollector` sets it, from earlier windows' noise as well. */
  error = 0
  private succeeded = 0
  private timedOut = 0
  /** Sums of the latency of successes and timeouts, and of its square. A failure does not show the time to succeed. */
  private latencySum = 0
  private squareSum = 0
  private worked = 0
  private waited = 0
  private inFlight = 0
  private weight = 0
  private peak = 0

  add({ idleReserved, inFlight, latency, now, outcome, waited, weight }: Call): void {
    const millis = Math.max(MIN_LATENCY, latency)
    if (this.calls++ === 0) this.from = now
    this.to = now
    this.idleReserved = idleReserved
    this.heaviest = Math.max(this.heaviest, weight)
    this.worked += millis
    this.waited += waited
    this.inFlight += inFlight
    this.weight += weight
    this.peak = Math.max(this.peak, inFlight + idleReserved)
    if (outcome === "failed") return
    if (outcome === "succeeded") this.succeeded++
    else this.timedOut++
    this.latencySum += millis
    this.squareSum += millis * millis
  }

  /** The mean, and not a minimum or median, which would see only one side of a mix of fast and slow calls. */
  get latency(): number {
    return this.latencySum / (this.succeeded + this.timedOut)
  }

  /** Milliseconds for each success. A failure is charged as a whole call, so failing fast never looks like health. */
  get cost(): number {
    return this.succeeded === 0 ? Infinity : this.latency * this.calls / this.succeeded
  }

  /** The relative variance of `cost` for one call: that of the latency, plus that of the share that succeeds. */
  get variance(): number {
    return this.succeeded === 0 ? 0 : (this.lag / this.latency - 1) + (this.calls / this.succeeded - 1)
  }

  /** The mean latency of the calls in flight at any moment, which is how long a new limit takes to show. */
  get lag(): number {
    return this.latencySum === 0 ? 0 : this.squareSum / this.latencySum
  }

  get timeoutRate(): number {
    return this.timedOut / this.calls
  }

  /** How many calls each permit in use has served. */
  get rounds(): number {
    return this.weight / (this.inFlight / this.calls)
  }

  /** Successful work per millisecond, by Little's law. */
  get throughput(): number {
    return this.inFlight / this.calls / this.cost
  }

  /** The highest limit that would have refused a call, scaled down by the time that permits spent in local waits. */
  get peakUse(): number {
    return (this.peak + this.heaviest - 1) * (this.worked / (this.worked + this.waited))
  }
}
