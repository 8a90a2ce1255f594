// Three well-known algorithms as user-supplied Limits, after the descriptions and defaults of Netflix's
// concurrency-limits. None of them is part of the package.
import type { Limit } from "effect-bulkhead"

/** Hands `algorithm` one sample for every `millis` and ten calls, with their mean latency and their peak in flight. */
const averaged = (millis: number, algorithm: Limit.Algorithm): Limit.Algorithm => {
  const empty = (from: number) => ({ from, calls: 0, time: 0, inFlight: 0, timedOut: false })
  let sums = empty(-Infinity)
  return (sample) => {
    sums.calls++
    sums.time += sample.latency
    sums.inFlight = Math.max(sums.inFlight, sample.inFlight)
    sums.timedOut ||= sample.outcome === "timedOut"
    if (sums.calls < 10 || sample.now - sums.from < millis) return sample.limit
    const { calls, inFlight, time, timedOut } = sums
    sums = empty(sample.now)
    return algorithm({ ...sample, inFlight, latency: time / calls, outcome: timedOut ? "timedOut" : "succeeded" })
  }
}

const baseline = (algorithm: Limit.Limit["algorithm"]) => (options: Limit.Options, window: number): Limit.Limit => ({
  ...options,
  algorithm: (bounds) => window === 0 ? algorithm(bounds) : averaged(window, algorithm(bounds))
})

const isUnderused = ({ inFlight, limit }: Limit.Sample): boolean => inFlight * 2 < limit

/** Its usual threshold of 5 seconds would never be met here, so it is told the answer: twice the first 50 ms. */
const AIMD_THRESHOLD = 100

/** Adds one permit while all is well, and takes a tenth away when calls are slow. */
export const aimd = baseline(() => (sample) => {
  if (sample.outcome === "timedOut" || sample.latency > AIMD_THRESHOLD) return Math.floor(sample.limit * 0.9)
  return isUnderused(sample) ? sample.limit : sample.limit + 1
})

/** Estimates the queue from the lowest latency seen, which it forgets now and then, and keeps that queue short. */
export const vegas = baseline(() => {
  let lowest = Infinity
  let age = 0
  return (sample) => {
    const { latency, limit } = sample
    // The original draws from 15 to 30 times the limit. The middle keeps the run repeatable.
    const expired = ++age >= 22.5 * limit
    if (expired) age = 0
    if (expired || latency < lowest) {
      lowest = latency
      return limit
    }
    const step = Math.max(1, Math.floor(Math.log10(limit)))
    if (sample.outcome === "timedOut") return limit - step
    if (isUnderused(sample)) return limit
    const queue = Math.ceil(limit * (1 - lowest / latency))
    return limit + step * (queue <= step ? 6 : queue < 3 * step ? 1 : queue > 6 * step ? -1 : 0)
  }
})

/** Scales the limit by long-term over current latency, and adds room for a queue of four. */
export const gradient2 = baseline(({ initial, max, min }) => {
  let estimate = initial
  let longTerm = 0
  let seen = 0
  return (sample) => {
    // A plain mean of the first ten, then an exponential one over 600.
    longTerm += (sample.latency - longTerm) * (++seen <= 10 ? 1 / seen : 2 / 601)
    const ratio = longTerm / sample.latency
    if (ratio > 2) longTerm *= 0.9
    if (isUnderused(sample)) return estimate
    const aim = estimate * Math.max(0.5, Math.min(1, ratio)) + 4
    return estimate = Math.max(min, Math.min(max, estimate + (aim - estimate) * 0.2))
  }
})
