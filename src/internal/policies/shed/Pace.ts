/** Running calls may fill a turn for this many milliseconds, or for the cost of this many calls if that is more. */
const TARGET = 4
const CALLS_IN_A_TURN = 6

/** How much of the idle time, and of a turn's excess, is made up for. Many long turns are chance, and idleness never is. */
const RISE = 2
const FALL = 0.5

/** A turn this long, with several calls running, is crowded. It could be a pause, so it takes two close together. */
const CROWDED = 20
const CLOSE_TOGETHER = 250

/** One is enough if this many calls in it each took a millisecond to end, which no pause explains. */
const SLOW_ENDS = 5

/** The cost of a call is measured over about this many calls. */
const MEMORY = 50

/** A turn counts for no more than this for each call, or one pause would make calls look costly for long. */
const MAX_COST = 50

/** The pace is off once the loop has had this much time to spare. */
const SPARE = 1000

/** A loop that has not caught up for this long is made to, which shows whether the calls are what keeps it busy. */
const MAX_STRETCH = 250

/** New connections are accepted one in a turn, so they get in only as often as the loop has time for empty turns. */
const MAX_STRETCH_ACCEPTING = 20

/** One turn of the event loop, in milliseconds. */
export interface Turn {
  /** Spent on anything but starting calls. */
  readonly busy: number
  /** Spent with nothing to do. */
  readonly idle: number
  /** It found nothing to do. */
  readonly isEmpty: boolean
  /** Just one call arrived, as in every turn while new connections queue up. */
  readonly isAccepting: boolean
}

/**
 * Holds back calls that cost little to start and much later on, after some I/O. While it is on, a call starts for each
 * one that ends, fewer after a long turn, and more for the time that the loop is idle. It has no limit on running calls,
 * so those that stay open for hours make no difference.
 */
export class Pace {
  /** The calls that may start. Infinite while the pace is off. */
  private credit = Infinity
  private active = 0
  /** The calls that were running when the turn began. Only they can have made it long. */
  private carried = 0
  private endedInTurn = 0
  private slowEnds = 0
  private endedAt = 0
  private busy = 0
  private calls = 0
  private spare = 0
  private crowdedAt = -Infinity
  private caughtUpAt = 0
  private background = 0
  private foreignTurns = 0

  get running(): number {
    return this.active
  }

  /** What each turn takes for work that is no call's, such as a batch job. Refusing calls would not shorten it. */
  get backgroundMillis(): number {
    return this.background
  }

  get isOn(): boolean {
    return this.credit !== Infinity
  }

  get allows(): boolean {
    return this.credit >= 1
  }

  /** How many calls may start now. */
  get ready(): number {
    return Math.floor(this.credit)
  }

  started(): void {
    this.active++
    this.credit--
  }

  ended(now: number): void {
    if (this.endedInTurn > 0 && now - this.endedAt >= 1) this.slowEnds++
    this.endedAt = now
    this.active--
    this.endedInTurn++
    this.credit++
  }

  turnOff(): void {
    this.credit = Infinity
  }

  beginTurn(): void {
    this.carried = this.active
  }

  observe(now: number, { busy, idle, isEmpty, isAccepting }: Turn): void {
    const { endedInTurn: ended, slowEnds } = this
    this.endedInTurn = this.slowEnds = 0
    if (isEmpty) this.caughtUpAt = now
    this.background = Math.min(this.background, busy)
    const unusual = Math.max(0, busy - 2 * this.background)
    const own = this.carried > 0 ? unusual : 0
    const counted = Math.min(own, MAX_COST * (ended + 1))
    const kept = Math.exp(-ended / MEMORY)
    this.busy = this.busy * kept + counted
    this.calls = this.calls * kept + ended
    if (!this.isOn) {
      if (own > CROWDED && this.carried > 1) this.crowded(now, now - own, counted, ended, slowEnds >= SLOW_ENDS)
      return
    }
    const cost = Math.max(TARGET, this.busy) / Math.max(1, this.calls)
    const allowed = Math.max(TARGET, CALLS_IN_A_TURN * cost)
    const isBehind = now - this.caughtUpAt > (isAccepting ? MAX_STRETCH_ACCEPTING : MAX_STRETCH)
    const excess = Math.max(own - allowed, isBehind ? own : 0)
    // An idle loop owes nothing. The calls that still run may stay open for hours.
    if (idle > 0 && own < TARGET) this.credit = Math.max(0, this.credit)
    // Credit that was saved up would let a crowd in at once.
    this.credit = Math.max(
      -this.active,
      Math.min(this.credit + (idle * RISE - excess * FALL) / cost, 1 + allowed / cost)
    )
    this.spare = Math.max(0, this.spare + idle - own)
    this.foreignTurns = ended === 0 && unusual > TARGET && !this.allows ? this.foreignTurns + 1 : 0
    const isForeign = this.foreignTurns >= (this.active === 0 ? 2 : 3)
    if (isForeign) this.background = busy
    if (isForeign || this.spare > SPARE) this.turnOff()
  }

  private crowded(now: number, began: number, busy: number, ended: number, isSure: boolean): void {
    const isSecond = began - this.crowdedAt < CLOSE_TOGETHER
    this.crowdedAt = now
    if (!isSecond) {
      // What calls cost long ago says nothing about these.
      this.busy = busy
      this.calls = ended
    }
    if (!isSecond && !isSure) return
    // Nothing starts until the loop has caught up, which also shows whether it was the calls that kept it busy.
    this.credit = -this.active
    this.spare = this.foreignTurns = 0
    this.caughtUpAt = now
  }
}
