/** Enough for a few dozen samples beyond the 95th percentile, and few enough to follow a change within seconds. */
const SAMPLES = 1000
/** Fewer say too little about a tail. */
const MINIMUM = 100

/** A percentile of the latest latencies. Keeping them sorted costs a short copy for each, far less than sorting. */
export class Percentile {
  private readonly byAge = new Float64Array(SAMPLES)
  private readonly sorted = new Float64Array(SAMPLES)
  private size = 0
  private oldest = 0

  at(share: number): number | undefined {
    return this.size < MINIMUM ? undefined : this.sorted[Math.ceil(share * this.size) - 1]
  }

  record(millis: number): void {
    if (this.size === SAMPLES) {
      const leaving = this.rank(this.byAge[this.oldest])
      this.sorted.copyWithin(leaving, leaving + 1, this.size--)
    }
    const place = this.rank(millis)
    this.sorted.copyWithin(place + 1, place, this.size++)
    this.sorted[place] = this.byAge[this.oldest] = millis
    this.oldest = (this.oldest + 1) % SAMPLES
  }

  /** How many samples are smaller. */
  private rank(millis: number): number {
    let low = 0
    for (let high = this.size; low < high;) {
      const middle = (low + high) >> 1
      if (this.sorted[middle] < millis) low = middle + 1
      else high = middle
    }
    return low
  }
}
