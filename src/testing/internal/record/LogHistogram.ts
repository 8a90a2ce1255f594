import type { Latencies } from "../../Measurements.ts"

/** Makes buckets 1% wide, so a microsecond to a month takes under 3,000 of them. */
const BUCKETS_PER_LOG = 1 / Math.log(1.01)

/** Durations in logarithmic buckets. A percentile is the largest value in its bucket: never too low, at most 1% high. */
export class LogHistogram {
  private readonly buckets = new Map<number, { count: number; max: number }>()
  private count = 0
  private sum = 0

  record(millis: number): void {
    this.put(Math.floor(Math.log(Math.max(millis, 0.001)) * BUCKETS_PER_LOG), 1, millis)
    this.sum += millis
  }

  add(other: LogHistogram): void {
    for (const [key, { count, max }] of other.buckets) this.put(key, count, max)
    this.sum += other.sum
  }

  summary(): Latencies {
    const buckets = [...this.buckets.values()].sort((a, b) => a.max - b.max)
    const at = (share: number): number => {
      let left = Math.ceil(share * this.count)
      return buckets.find(({ count }) => (left -= count) <= 0)?.max ?? NaN
    }
    return { mean: this.sum / this.count, p50: at(0.5), p90: at(0.9), p95: at(0.95), p99: at(0.99), max: at(1) }
  }

  private put(key: number, count: number, max: number): void {
    this.count += count
    const bucket = this.buckets.get(key)
    if (bucket === undefined) return void this.buckets.set(key, { count, max })
    bucket.count += count
    if (max > bucket.max) bucket.max = max
  }
}
