import type { Turn } from "./Pace.ts"

/** What the shedder needs of an event loop. */
export interface Loop {
  now(): number
  /** Runs a task after the loop has looked for I/O. Tasks run in order, each after the microtasks of the one before. */
  nextTurn(task: () => void): void
  /** Returns what cancels it. */
  after(millis: number, task: () => void): () => void
}

/** How to watch a loop that has caught up. Calls that are running can make it busy again, and say nothing. */
export type Watch = "closely" | "loosely" | "not"

/** What is done in the turns. */
export interface Work {
  readonly hasWaiters: boolean
  readonly canStart: boolean
  readonly watch: Watch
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

/** The time between two looks at a loop that has caught up. */
const NAPS = { closely: 1, loosely: 10 }

/** A call that has run for this long is a stream or a long poll, and not worth a timer. */
const MAX_WATCH = 2000

/** A turn that is this late may never come: it was left to fake timers that have been switched off since. */
const LOST = 1000

const MAX_STEPS = 1024
const STEPS_PER_MILLI = 2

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
  private reading = 0
  private lastBusy = 0
  /** The shorter of the last two turns. */
  private steadyBusy = 0
  private nap = 0
  private lastArrivalAt = 0
  private idle = 0
  private arrivals = 0
  private quietTurns = 0
  private started = 0
  private steps = 1
  private beganAt = 0
  /** What it has lately taken to start a call. */
  private startMillis = SLICE
  private wasEmpty = false

  constructor(loop: Loop, work: Work) {
    this.loop = loop
    this.work = work
  }

  /** How many calls the next slice could start. */
  get callsPerSlice(): number {
    return Math.floor(this.slice / this.startMillis)
  }

  /** Starting keeps a share of the loop, even if reading and refusing could take all of it. */
  private get slice(): number {
    return Math.max(SLICE, this.steadyBusy / 4)
  }

  /** Says whether the call falls in a slice, and so may start without waiting for a turn. */
  arrived(now: number): boolean {
    if (this.state !== "turning" || Math.abs(now - this.lastTurnAt) > LOST) this.wake(now)
    this.arrivals++
    this.lastArrivalAt = now
    return now < this.sliceEnd
  }

  ended(): void {
    if (this.state === "napping") this.wake(this.loop.now())
  }

  private wake(now: number): void {
    this.cancelNap?.()
    this.cancelNap = undefined
    // A timer is never quite on time. Any more than that was work.
    const atMost = this.state === "napping" ? this.nap + EMPTY : Infinity
    this.idle = this.state === "turning" ? 0 : Math.max(0, Math.min(now - this.lastTurnAt, atMost))
    this.lastTurnAt = this.state === "napping" ? this.lastTurnAt + this.idle : now
    this.sliceEnd = this.state === "turning" ? -Infinity : this.lastTurnAt + SLICE
    this.state = "turning"
    this.schedule()
  }

  /** Each start is a task of its own, so that what it does in microtasks counts towards the slice. */
  private schedule(): void {
    const round = ++this.round
    const usual = this.work.hasWaiters ? this.steps + 1 : this.work.watch === "closely" ? 4 : 1
    // Where turns are long, a call that has to wait for the next loses far more than spare tasks cost.
    const steps = Math.max(usual, Math.min(MAX_STEPS, Math.floor(this.steadyBusy * STEPS_PER_MILLI)))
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
    const { arrivals, idle } = this
    const busy = Math.max(0, now - this.lastTurnAt)
    this.steadyBusy = Math.min(busy, this.lastBusy)
    this.lastBusy = busy
    this.beganAt = now
    this.arrivals = this.idle = this.started = 0
    this.wasEmpty = busy < EMPTY && arrivals === 0
    this.quietTurns = arrivals === 0 ? this.quietTurns + 1 : 0
    this.work.beforeTurn(now, { busy, idle, isEmpty: this.wasEmpty, isAccepting: arrivals === 1 })
    // After a long turn, reading on pays only if connections are coming in. Paced calls leave time for that by
    // themselves, and to put them off would bunch them up.
    const isFutile = this.work.watch === "closely" ? busy > 2 * EMPTY : busy > SLICE && arrivals !== 1
    this.reading += Math.min(busy, SLICE / 4)
    if (this.work.hasWaiters && (this.quietTurns >= QUIET_TURNS || isFutile || this.reading > MAX_READING)) {
      this.sliceEnd = now + Math.max(this.slice, this.reading / 4)
      this.reading = 0
    }
  }

  private end(now: number): void {
    const { started, work } = this
    if (started > 0) {
      this.startMillis += ((now - this.beganAt) / started - this.startMillis) / 8
      this.steps = Math.min(MAX_STEPS, now < this.sliceEnd ? Math.max(this.steps, 2 * started) : started)
      if (now >= this.sliceEnd) this.quietTurns = 0
    }
    if (!work.hasWaiters) this.reading = 0
    work.afterTurn(now, started)
    this.lastTurnAt = this.loop.now()
    if (started > 0 || work.canStart || !this.wasEmpty || this.quietTurns < QUIET_TURNS) return this.schedule()
    const { watch } = work
    this.state = "asleep"
    if (watch === "not" || (!work.hasWaiters && now - this.lastArrivalAt > MAX_WATCH)) return
    this.state = "napping"
    this.nap = NAPS[watch]
    this.cancelNap = this.loop.after(this.nap, () => this.wake(this.loop.now()))
  }
}
