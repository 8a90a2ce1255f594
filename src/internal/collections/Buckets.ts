/** Counters over the last `duration` milliseconds, kept in buckets at most a second wide. */
export class Buckets {
  /** One sum for each counter, as of the last `advance`. */
  readonly totals: Float64Array
  private readonly cells: Int32Array
  private readonly count: number
  private readonly width: number
  private newest = -Infinity
  private offset = 0

  constructor(duration: number, counters: number) {
    // Ten buckets at least, so that a short window slides instead of emptying at once.
    this.count = Math.max(10, Math.ceil(duration / 1000))
    this.width = duration / this.count
    this.totals = new Float64Array(counters)
    this.cells = new Int32Array(this.count * counters)
  }

  /** Forgets what has left the window by `now`. */
  advance(now: number): void {
    const bucket = Math.floor(now / this.width)
    if (bucket <= this.newest) return
    const counters = this.totals.length
    for (let steps = Math.min(bucket - this.newest, this.count); steps > 0; steps--) {
      this.offset = (this.offset + counters) % this.cells.length
      for (let counter = 0; counter < counters; counter++) this.add(counter, -this.cells[this.offset + counter])
    }
    this.newest = bucket
  }

  add(counter: number, amount: number): void {
    this.cells[this.offset + counter] += amount
    this.totals[counter] += amount
  }

  clear(): void {
    this.cells.fill(0)
    this.totals.fill(0)
  }
}
