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
  /** Gives its calls to another window, oldest first. It is of no use afterwards. */
  handOver(to: CallWindow, now: number): void
  /** Takes calls that ended at about `time`, in no known order. */
  add(counts: Counts, time: number): void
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

  handOver(to: CallWindow, now: number): void {
    const { calls, marks, position } = this
    for (let age = calls; age > 0; age--) {
      const mark = marks[(position - age + marks.length) % marks.length]
      to.record((mark & FAILED) > 0, (mark & SLOW) > 0, now)
    }
  }

  add({ calls, failures, slowCalls }: Counts): void {
    // Spread evenly, so that those that fit have the same rates.
    const isOneOf = (bad: number, i: number) => Math.floor((i + 1) * bad / calls) > Math.floor(i * bad / calls)
    for (let i = Math.max(0, calls - this.marks.length); i < calls; i++) {
      this.record(isOneOf(failures, i), isOneOf(slowCalls, i))
    }
  }

  private count(mark: number, change: number): void {
    if (mark & FAILED) this.failures += change
    if (mark & SLOW) this.slowCalls += change
  }
}

/** The calls of the last `duration` milliseconds. */
export class TimeWindow implements CallWindow {
  private readonly buckets: Buckets
  private readonly duration: number

  constructor(duration: number) {
    this.duration = duration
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

  /** What leaves the window as its time is run forward tells how old each call is. */
  handOver(to: CallWindow, now: number): void {
    const step = Math.min(1000, this.duration / 10)
    this.advance(now)
    for (let ahead = step; this.calls > 0; ahead += step) {
      const { calls, failures, slowCalls } = this
      this.advance(now + ahead)
      to.add(
        { calls: calls - this.calls, failures: failures - this.failures, slowCalls: slowCalls - this.slowCalls },
        now + Math.min(0, ahead - this.duration)
      )
    }
    to.advance(now)
  }

  add({ calls, failures, slowCalls }: Counts, time: number): void {
    this.buckets.advance(time)
    this.buckets.add(0, calls)
    this.buckets.add(FAILED, failures)
    this.buckets.add(SLOW, slowCalls)
  }
}
