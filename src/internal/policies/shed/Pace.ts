/** Running calls may keep one another waiting for this many milliseconds in a turn. */
const TARGET = 4

/** Two turns this long, close together and each with several calls ending, turn the pace on. One could be a pause. */
const CROWDED = 15
const CLOSE_TOGETHER = 250

/** The cost of a call is measured over about this many milliseconds of work. */
const MEMORY = 250

/** The pace doubles with each such stretch of spare time, and is off after five. */
const DOUBLING = 50

/** A loop that has not caught up for this long is made to, which shows whether the calls are what keeps it busy. */
const MAX_STRETCH = 250

/** One turn of the event loop, apart from the calls that were started in it. */
export interface Turn {
  readonly busy: number
  /** The time for which the loop had nothing to do. */
  readonly idle: number
  /** The calls that ended. */
  readonly ended: number
  /** It found nothing to do. */
  readonly isEmpty: boolean
}

/**
 * Holds back calls that cost little to start and much later on, after some I/O. While it is on, a call starts for each
 * one that ends, fewer if they crowd into one turn, and more for the time that the loop is idle. It counts no running
 * calls, so those that stay open for hours make no difference.
 */
export class Pace {
  /** The calls that may start. Infinite while the pace is off. */
  private credit = Infinity
  private busy = 0
  private calls = 0
  private spare = 0
  private crowdedAt = -Infinity
  private caughtUpAt = 0
  /** What each turn takes for work that is no call's, such as a batch job. Refusing calls would not shorten it. */
  private background = 0
  private foreignTurns = 0

  get isOn(): boolean {
    return this.credit !== Infinity
  }

  get allows(): boolean {
    return this.credit >= 1
  }

  started(): void {
    this.credit--
  }

  ended(): void {
    this.credit++
  }

  turnOff(): void {
    this.credit = Infinity
  }

  observe(now: number, turn: Turn): void {
    const { busy, ended, idle } = turn
    if (turn.isEmpty) this.caughtUpAt = now
    this.watchBackground(turn)
    const kept = Math.exp(-busy / MEMORY)
    this.busy = this.busy * kept + Math.min(busy, MEMORY)
    this.calls = this.calls * kept + ended
    const allowed = TARGET + 2 * this.background
    if (!this.isOn) return ended > 1 && busy > CROWDED + allowed ? this.crowded(now) : undefined

    const replaced = Math.min(ended, Math.max(1, ended * allowed / Math.max(busy, allowed)))
    this.credit -= ended - (now - this.caughtUpAt > MAX_STRETCH && busy > allowed ? replaced / 2 : replaced)
    this.spare = Math.max(0, this.spare + idle - busy / 4)
    const perMilli = 2 ** (this.spare / DOUBLING) * Math.max(1, this.calls) / Math.max(TARGET, this.busy)
    // Credit that was saved up would let a crowd in at once.
    this.credit = Math.max(0, Math.min(this.credit + idle * perMilli, 2 + Math.max(replaced, allowed * perMilli)))
    if (this.spare > 5 * DOUBLING) this.turnOff()
  }

  private crowded(now: number): void {
    if (now - this.crowdedAt < CLOSE_TOGETHER + this.busy) {
      this.credit = 1
      this.spare = 0
      this.caughtUpAt = now
    }
    this.crowdedAt = now
  }

  private watchBackground({ busy, ended }: Turn): void {
    this.background = Math.min(this.background, busy)
    this.foreignTurns = ended === 0 && busy > TARGET ? this.foreignTurns + 1 : 0
    if (this.foreignTurns < 3) return
    this.background = busy
    this.turnOff()
  }
}
