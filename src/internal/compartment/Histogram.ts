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

  record(millis: number): void {
    let bucket = 0
    while (millis > MILLIS[bucket]) bucket++
    this.counts[bucket]++
    this.sum += millis
    if (millis < this.min) this.min = millis
    if (millis > this.max) this.max = millis
  }

  static stateOf(histograms: ReadonlyArray<Histogram>): Metric.HistogramState {
    let count = 0
    const buckets = BOUNDARIES.map((boundary, bucket): [number, number] => {
      for (const histogram of histograms) count += histogram.counts[bucket]
      return [boundary, count]
    })
    if (count === 0) return { buckets, count, sum: 0, min: 0, max: 0 }
    return {
      buckets,
      count,
      sum: histograms.reduce((total, histogram) => total + histogram.sum, 0) / 1000,
      min: Math.min(...histograms.map((histogram) => histogram.min)) / 1000,
      max: Math.max(...histograms.map((histogram) => histogram.max)) / 1000
    }
  }
}
