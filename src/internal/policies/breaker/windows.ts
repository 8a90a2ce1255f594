import { Buckets } from "../../collections/Buckets.ts"

export interface Counts {
  readonly calls: number
  readonly failures: number
  readonly slowCalls: number
}

/** The recent calls that a breaker judges by. */
export interface CallWindow extends Counts {
  record(failed: boolean, slow: boolean, now: number): void
  /** Forgets what is too old at `now`. */
  advance(now: number): void
  clear(): void
}

const FAILED = 1
const SLOW = 2

/** The last `size` calls. */
export class CountWindow implements CallWindow {
  calls = 0
  failures = 0
  slowCalls = 0
  private readonly marks: Uint8Array
  private position = 0

  constructor(size: number) {
    this.marks = new Uint8Array(size)
  }

  record(failed: boolean, slow: boolean): void {
    if (this.calls < this.marks.length) this.calls++
    else this.count(this.marks[this.position], -1)
    const mark = (failed ? FAILED : 0) | (slow ? SLOW : 0)
    this.count(this.marks[this.position] = mark, 1)
    this.position = (this.position + 1) % this.marks.length
  }

  advance(): void {}

  clear(): void {
    this.calls = this.failures = 0
    this.slowCalls = this.position = 0
  }

  private count(mark: number, change: number): void {
    if (mark & FAILED) this.failures += change
    if (mark & SLOW) this.slowCalls += change
  }
}

/** The calls of the last `duration` milliseconds. */
export class TimeWindow implements CallWindow {
  private readonly buckets: Buckets

  constructor(duration: number) {
    this.buckets = new Buckets(duration, 3)
  }

  get calls(): number {
    return this.buckets.totals[0]
  }

  get failures(): number {
    return this.buckets.totals[FAILED]
  }

  get slowCalls(): number {
    return this.buckets.totals[SLOW]
  }

  record(failed: boolean, slow: boolean, now: number): void {
    this.buckets.advance(now)
    this.buckets.add(0, 1)
    if (failed) this.buckets.add(FAILED, 1)
    if (slow) this.buckets.add(SLOW, 1)
  }

  advance(now: number): void {
    this.buckets.advance(now)
  }

  clear(): void {
    this.buckets.clear()
  }
}
