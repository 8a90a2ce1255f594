import { Cutoff, MAX_BACKLOG } from "./Cutoff.ts"
import { Levels, type Sender } from "./Levels.ts"
import { Onset } from "./Onset.ts"
import { Pace, type Turn } from "./Pace.ts"
import { ReadyQueue, type Waiter } from "./ReadyQueue.ts"
import { type Loop, SLICE, Turns, type Watch, type Work } from "./Turns.ts"

/** The most calls that wait, even in a burst. */
const MAX_WAITING = 10_000

/**
 * Decides when the calls of one event loop start, and which never do. All the shedders on that loop share it.
 *
 *     serving ── the queue keeps growing, or stands ──▶ shedding ── the loop has time to spare ──▶ serving
 */
export class Intake implements Work {
  private readonly loop: Loop
  private readonly turns: Turns
  private readonly queue = new ReadyQueue()
  private readonly levels = new Levels()
  private readonly onset = new Onset()
  private readonly cutoff = new Cutoff()
  private readonly pace = new Pace()
  private shedding = false
  /** Whether `onset` is watching a queue, which has not been empty at the end of a turn since. */
  private hasBacklog = false
  private hasServedBacklog = false
  /** The last turn could have started another call, and had none. */
  private wasStarved = false

  constructor(loop: Loop) {
    this.loop = loop
    this.turns = new Turns(loop, this)
  }

  get isShedding(): boolean {
    return this.shedding && !this.cutoff.isOver(this.loop.now())
  }

  /** How long the call that has waited longest has waited so far. */
  get longestWait(): number {
    return Math.max(0, this.loop.now() - this.queue.oldestSince)
  }

  get hasWaiters(): boolean {
    return this.queue.size > 0
  }

  get canStart(): boolean {
    return this.hasWaiters && this.pace.allows
  }

  get watch(): Watch {
    const { isOn, running } = this.pace
    return isOn && (running > 0 || this.hasWaiters) ? "closely" : running > 0 ? "loosely" : "not"
  }

  /** A call that may start has to report its end. One that is to wait has to be given to `enqueue` at once. */
  arrive(sender: Sender): "start" | "wait" | "refuse" {
    const { cutoff, queue } = this
    const now = this.loop.now()
    const isInSlice = this.turns.arrived(now)
    this.levels.count(sender, now)
    this.shedding &&= !cutoff.isOver(now)
    if (!this.shedding && isInSlice && queue.size === 0 && this.pace.allows) {
      this.countStart()
      return "start"
    }
    if (!this.shedding && !this.hasBacklog) {
      this.hasBacklog = true
      this.hasServedBacklog = false
      this.onset.reset(now)
      cutoff.reset(now)
    }
    const level = this.levels.of(sender)
    cutoff.arrived(level)
    const isFull = queue.size >= MAX_WAITING && level >= queue.worst!.level
    const isCut = this.shedding && level >= cutoff.level &&
      queue.sizeFrom(cutoff.level) - queue.sizeFrom(level + 1) >= this.room
    if (!isFull && !isCut) return "wait"
    cutoff.refused(now)
    return "refuse"
  }

  enqueue(waiter: Waiter): void {
    waiter.since = this.loop.now()
    this.queue.add(waiter, this.levels.of(waiter.sender))
  }

  leave(waiter: Waiter): void {
    this.queue.remove(waiter)
  }

  ended(): void {
    this.pace.ended(this.loop.now())
    this.cutoff.ended()
    this.turns.ended()
  }

  beforeTurn(now: number, turn: Turn): void {
    this.pace.observe(now, turn)
    if (this.shedding && this.wasStarved) this.cutoff.idled(turn.idle + this.pace.backgroundMillis)
    if (!this.shedding && !this.hasWaiters && this.pace.running === 0) this.pace.turnOff()
  }

  startNext(): boolean {
    if (!this.canStart) return false
    this.countStart()
    this.hasServedBacklog = true
    this.answer(this.queue.best!, true)
    return true
  }

  afterTurn(now: number, started: number): void {
    const { cutoff, queue } = this
    if (!this.hasWaiters) this.hasBacklog = false
    else if (!this.shedding && this.isOverload(now, started)) {
      this.shedding = true
      this.hasBacklog = false
      cutoff.refused(now)
      // A key that has only just begun to flood looked like any other when these calls arrived.
      queue.regroup((sender) => this.levels.of(sender))
    }
    if (this.shedding || this.hasBacklog) cutoff.update(now, queue, SLICE)
    while (this.hasWaiters && this.mustShed(now)) {
      cutoff.refused(now)
      this.answer(queue.worst!, false)
    }
    this.pace.beginTurn()
    this.wasStarved = !this.hasWaiters && this.pace.allows
  }

  private isOverload(now: number, started: number): boolean {
    const { queue } = this
    const seemsSo = this.onset.observe(now, queue.size, now - queue.oldestSince, started)
    // Starts are put off while new connections come in. A queue that grows for that reason alone is only a burst.
    return seemsSo && (this.hasServedBacklog || !this.pace.allows)
  }

  /** The calls that are about to start together need a place each. */
  private get room(): number {
    return Math.max(this.cutoff.room, this.pace.isOn ? this.pace.ready : this.turns.callsPerSlice)
  }

  private mustShed(now: number): boolean {
    const { cutoff, queue } = this
    if (queue.size > MAX_WAITING) return true
    const excess = this.shedding ? queue.sizeFrom(cutoff.level) : 0
    return excess > this.room || (excess > 0 && now - queue.worst!.since > MAX_BACKLOG)
  }

  private countStart(): void {
    this.pace.started()
    this.cutoff.started()
  }

  private answer(waiter: Waiter, starts: boolean): void {
    this.queue.remove(waiter)
    waiter.answer(starts)
  }
}
