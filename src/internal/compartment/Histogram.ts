import type * as Metric from "effect/Metric"

/** In seconds: OpenTelemetry's advice for request durations, with one more bucket at each end. */
export const BOUNDARIES: ReadonlyArray<number> = [
  0.001,
  0.005,
  0.01,
  0.025,
  0.05,
  0.075,
  0.1,
  0.25,
  0.5,
  0.75,
  1,
  2.5,
  5,
  7.5,
  10,
  30,
  Infinity
]

const MILLIS = Float64Array.from(BOUNDARIES, (seconds) => seconds * 1000)

/** Durations counted in plain numbers. Updating a `Metric` costs more than the rest of an admission. */
export class Histogram {
  private readonly counts = new Float64Array(MILLIS.length)
  sum = 0
  min = Infinity
  max = -Infinity

  get count(): number {
    return this.counts.reduce((total, count) => total + count, 0)
  }

  /** Milliseconds that `share` of the durations stayed within. Zero if there are none. */
  upperBound(share: number): number {
    let left = share * this.count
    return Math.max(0, Math.min(this.max, MILLIS[this.counts.findIndex((count) => (left -= count) <= 0)]))
  }

  record(millis: number): void {
    let bucket = 0
    while (millis > MILLIS[bucket]) bucket++
    this.counts[bucket]++
    this.sum += millis
    if (millis < this.min) this.min = millis
    if (millis > this.max) this.max = millis
  }

  add(other: Histogram): void {
    other.counts.forEach((count, bucket) => this.counts[bucket] += count)
    this.sum += other.sum
    this.min = Math.min(this.min, other.min)
    this.max = Math.max(this.max, other.max)
  }

  static stateOf(histograms: ReadonlyArray<Histogram>): Metric.HistogramState {
    const all = new Histogram()
    for (const histogram of histograms) all.add(histogram)
    let count = 0
    const buckets = BOUNDARIES.map((boundary, bucket): [number, number] => [boundary, count += all.counts[bucket]])
    if (count === 0) return { buckets, count, sum: 0, min: 0, max: 0 }
    return { buckets, count, sum: all.sum / 1000, min: all.min / 1000, max: all.max / 1000 }
  }
}
