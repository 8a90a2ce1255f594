import { LEVELS } from "./Levels.ts"
import type { ReadyQueue } from "./ReadyQueue.ts"

/** The counts cover about this many milliseconds. */
const MEMORY = 400

const UPDATE_EVERY = 10

/** The longest queue, in milliseconds of work, that any level keeps under overload. */
export const MAX_BACKLOG = 1000

/** A quarter of `MEMORY`: a loop with this much time to spare is not overloaded. */
const AMPLE_SLACK = 100

/** Overload is also over when nothing has had to be refused for this long. */
const CALM = 500

/**
 * Where to cut under overload. The levels that the loop has time for wait as they would in a burst. The first level that
 * it has not gets the shortest queue that keeps the loop busy: its room grows with the time that the loop stood idle.
 */
export class Cutoff {
  /** The first level that is shed. */
  level: number = LEVELS
  /** How many calls may wait at that level and after it. */
  room = 1
  private readonly arrivals = new Float64Array(LEVELS)
  private starts = 0
  private ends = 0
  private elapsed = 0
  private slack = 0
  /** Fades from 1 as the counts do. They may begin with a burst, which says nothing about rates. */
  private youth = 1
  private updatedAt = 0
  private refusedAt = 0

  reset(now: number): void {
    this.arrivals.fill(0)
    this.starts =
      this.ends =
      this.elapsed =
      this.slack =
        0
    this.youth = 1
    this.updatedAt = now
  }

  arrived(level: number): void {
    this.arrivals[level]++
  }

  started(): void {
    this.starts++
  }

  ended(): void {
    this.ends++
  }

  refused(now: number): void {
    this.refusedAt = now
  }

  /** The loop could have started a call for this long, and had none. */
  idled(millis: number): void {
    this.slack += millis
  }

  isOver(now: number): boolean {
    return this.slack > AMPLE_SLACK || now - this.refusedAt > CALM
  }

  /** `slice` is the time in which calls start one after another, with no new arrivals read. */
  update(now: number, queue: ReadyQueue, slice: number): void {
    const passed = now - this.updatedAt
    if (passed < UPDATE_EVERY) return
    this.updatedAt = now
    this.elapsed += passed
    const perCall = Math.max(this.elapsed - this.slack, slice) / Math.max(1, this.served)
    this.room = Math.max(1, Math.floor((this.slack + slice) / perCall))
    this.level = this.firstOverflowing(queue, MAX_BACKLOG / perCall)
    const kept = Math.exp(-passed / MEMORY)
    for (let level = 0; level < LEVELS; level++) this.arrivals[level] *= kept
    this.starts *= kept
    this.ends *= kept
    this.elapsed *= kept
    this.slack *= kept
    this.youth *= kept
  }

  /** Nothing starts while a crowd that was let in is worked off, and long calls start without ending. */
  private get served(): number {
    return Math.max(this.starts, this.ends)
  }

  private firstOverflowing(queue: ReadyQueue, maxWaiting: number): number {
    const excess = this.arrivals.reduce((sum, count) => sum + count) - this.served
    // A level that only just fits is sometimes a few calls behind, and must not be shed for that.
    const fits = this.served + Math.min(Math.max(0, excess) / 2, 4 + this.served / 10 + this.youth * maxWaiting)
    let arrivals = 0
    let waiting = 0
    for (let level = 0; level < LEVELS; level++) {
      arrivals += this.arrivals[level]
      waiting += queue.sizeAt(level)
      if (arrivals > fits || waiting > Math.max(4, maxWaiting)) return level
    }
    return LEVELS
  }
}
