import type { Sample } from "../../../Limit.ts"

/** Below a millisecond, differences are the event loop's and not the dependency's. It also keeps ratios finite. */
const MIN_LATENCY = 1

/** Sums over the calls that ended while one limit was in force. */
export class Window {
  calls = 0
  /** When the first call ended, and the latest. */
  from = 0
  to = 0
  /** The greatest weight of a call. */
  heaviest = 0
  /** As of the latest call. */
  idleReserved = 0
  /** The relative standard error of `cost`. The `Meter` sets it, as it also knows the noise of earlier windows. */
  error = 0
  private succeeded = 0
  private timedOut = 0
  /** The latencies of successes and timeouts, and their squares. A failure's says nothing about the time to succeed. */
  private time = 0
  private squares = 0
  private worked = 0
  private waited = 0
  private inFlight = 0
  private weight = 0
  private peak = 0

  add({ idleReserved, inFlight, latency, now, outcome, waited, weight }: Sample): void {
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
    this.time += millis
    this.squares += millis * millis
  }

  /** The mean, and not a minimum or median, which would see only one side of a mix of fast and slow calls. */
  get latency(): number {
    return this.time / (this.succeeded + this.timedOut)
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
    return this.time === 0 ? 0 : this.squares / this.time
  }

  get timeoutRate(): number {
    return this.timedOut / this.calls
  }

  /** How many times the permits in use changed hands. */
  get rounds(): number {
    return this.weight / (this.inFlight / this.calls)
  }

  /** Successful work per millisecond, by Little's law. */
  get throughput(): number {
    return this.inFlight / this.calls / this.cost
  }

  /** The most permits that a newcomer could not have had, less the share that was held only to wait locally. */
  get used(): number {
    return (this.peak + this.heaviest - 1) * (this.worked / (this.worked + this.waited))
  }
}
