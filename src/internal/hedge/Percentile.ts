/** Enough for a few dozen samples beyond the 95th percentile, and few enough to follow a change within seconds. */
const SAMPLES = 1000
/** Samples before the first estimate, and between estimates. */
const BATCH = 100

/** A percentile of the latest latencies. */
export class Percentile {
  value: number | undefined = undefined
  private readonly share: number
  private readonly samples = new Float64Array(SAMPLES)
  private count = 0

  constructor(share: number) {
    this.share = share
  }

  record(millis: number): void {
    this.samples[this.count++ % SAMPLES] = millis
    if (this.count % BATCH !== 0) return
    const sorted = this.samples.slice(0, this.count).sort()
    this.value = sorted[Math.ceil(this.share * sorted.length) - 1]
  }
}
