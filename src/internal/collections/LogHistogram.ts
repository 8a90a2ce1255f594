/** Makes buckets 1% wide, so a microsecond to a month takes under 3,000 of them. */
const BUCKETS_PER_LOG = 1 / Math.log(1.01)

/** Positive numbers in logarithmic buckets. A percentile is the largest value in its bucket: never too low, at most 1% high. */
export class LogHistogram {
  private readonly buckets = new Map<number, { count: number; max: number }>()
  count = 0
  sum = 0

  record(value: number): void {
    this.put(Math.floor(Math.log(Math.max(value, 0.001)) * BUCKETS_PER_LOG), 1, value)
    this.sum += value
  }

  add(other: LogHistogram): void {
    for (const [key, { count, max }] of other.buckets) this.put(key, count, max)
    this.sum += other.sum
  }

  /** Each is NaN while nothing has been recorded. */
  percentiles(shares: ReadonlyArray<number>): Array<number> {
    const buckets = [...this.buckets.values()].sort((a, b) => a.max - b.max)
    return shares.map((share) => {
      let left = Math.ceil(share * this.count)
      return buckets.find(({ count }) => (left -= count) <= 0)?.max ?? NaN
    })
  }

  private put(key: number, count: number, max: number): void {
    this.count += count
    const bucket = this.buckets.get(key)
    if (bucket === undefined) return void this.buckets.set(key, { count, max })
    bucket.count += count
    if (max > bucket.max) bucket.max = max
  }
}
