import type { Turn } from "./Pace.ts"

/** What the shedder needs of an event loop. */
export interface Loop {
  now(): number
  /** Runs a task after the loop has looked for I/O. Tasks run in order, each after the microtasks of the one before. */
  nextTurn(task: () => void): void
  /** Returns what cancels it. */
  after(millis: number, task: () => void): () => void
}

/** What is done in the turns. */
export interface Work {
  readonly hasWaiters: boolean
  /** Whether to keep looking at a loop that has nothing to do. */
  readonly isWatching: boolean
  beforeTurn(now: number, turn: Turn): void
  /** Starts a call, and says whether there was one to start. */
  startNext(): boolean
  afterTurn(now: number, started: number): void
}

/** Calls start one after another for this many milliseconds, and then the loop reads what has arrived. */
export const SLICE = 2

/** A turn that is shorter than this found nothing to do. */
const EMPTY = 0.25

/** The loop accepts one connection in a turn and reads its request in the next, so one quiet turn proves nothing. */
const QUIET_TURNS = 2

/** The longest that starts are put off while calls keep arriving. */
const MAX_READING = 50

/** The shortest sleep that a timer can do. */
const NAP = 1

/** A turn that is this late may never come: it was left to fake timers that have been switched off since. */
const LOST = 1000

const MAX_STEPS = 1024

/**
 * Shares the event loop between reading calls and starting them. Reading comes first, so that calls wait where they can
 * be counted, ordered and refused, and not in the kernel's buffers.
 *
 *     asleep ── a call arrives ──▶ starting ── SLICE used ──▶ reading ── no more arrive ──▶ starting ...
 *        ▲─────────────────────────── nothing waits, and the loop has caught up ───┘
 */
export class Turns {
  private readonly loop: Loop
  private readonly work: Work
  private state: "asleep" | "napping" | "turning" = "asleep"
  private cancelNap: (() => void) | undefined = undefined
  /** Tells the tasks of a lost turn from those of the current one. */
  private round = 0
  private lastTurnAt = 0
  private sliceEnd = -Infinity
  private readingSince = 0
  private idle = 0
  private arrivals = 0
  private ends = 0
  private quietTurns = 0
  private started = 0
  private steps = 1
  private wasEmpty = false

  constructor(loop: Loop, work: Work) {
    this.loop = loop
    this.work = work
  }

  /** Says whether the call falls in a slice, and so may start without waiting for a turn. */
  arrived(now: number): boolean {
    if (this.state !== "turning" || Math.abs(now - this.lastTurnAt) > LOST) this.wake(now)
    this.arrivals++
    return now < this.sliceEnd
  }

  ended(): void {
    this.ends++
    if (this.state === "napping") this.wake(this.loop.now())
  }

  private wake(now: number): void {
    this.cancelNap?.()
    this.cancelNap = undefined
    if (this.state === "napping") {
      // A timer is never quite on time. Any more than that was work.
      this.idle = Math.min(now - this.lastTurnAt, 1.25 * NAP)
      this.lastTurnAt += this.idle
    } else {
      this.lastTurnAt = now
      this.ends = 0
    }
    this.sliceEnd = this.state === "turning" ? -Infinity : this.lastTurnAt + SLICE
    this.readingSince = now
    this.state = "turning"
    this.schedule()
  }

  /** Each start is a task of its own, so that what it does in microtasks counts towards the slice. */
  private schedule(): void {
    const round = ++this.round
    const steps = this.work.hasWaiters ? this.steps + 1 : 1
    let done = 0
    const step = (): void => {
      if (round !== this.round) return
      const now = this.loop.now()
      if (done++ === 0) this.begin(now)
      if (done === steps) this.end(now)
      else if (now < this.sliceEnd && this.work.startNext()) this.started++
    }
    for (let count = 0; count < steps; count++) this.loop.nextTurn(step)
  }

  private begin(now: number): void {
    const { arrivals, ends, idle } = this
    const busy = Math.max(0, now - this.lastTurnAt)
    this.arrivals = this.idle = this.started = 0
    this.wasEmpty = busy < EMPTY && arrivals + ends === 0
    this.quietTurns = arrivals === 0 ? this.quietTurns + 1 : 0
    this.work.beforeTurn(now, { busy, idle, ended: ends, isEmpty: this.wasEmpty })
    // After a long turn, reading on pays only if calls made it long and connections come in one at a time.
    const isFutile = busy > SLICE && (ends === 0 || arrivals > 1)
    const reading = now - this.readingSince
    if (this.work.hasWaiters && (this.quietTurns >= QUIET_TURNS || isFutile || reading > MAX_READING)) {
      this.sliceEnd = now + Math.max(SLICE, Math.min(reading, MAX_READING) / 4)
    }
  }

  private end(now: number): void {
    const { started, work } = this
    if (started > 0) {
      this.steps = Math.min(MAX_STEPS, now < this.sliceEnd ? Math.max(this.steps, 2 * started) : started)
      if (now >= this.sliceEnd) this.quietTurns = 0
    }
    if (started > 0 || !work.hasWaiters) this.readingSince = now
    work.afterTurn(now, started)
    this.lastTurnAt = this.loop.now()
    this.ends = 0
    const canStart = work.hasWaiters && !work.isWatching
    if (started > 0 || canStart || !this.wasEmpty || this.quietTurns < QUIET_TURNS) return this.schedule()
    this.state = work.isWatching ? "napping" : "asleep"
    if (work.isWatching) this.cancelNap = this.loop.after(NAP, () => this.wake(this.loop.now()))
  }
}
