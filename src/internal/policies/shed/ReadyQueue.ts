import { type Linked, List } from "../../collections/List.ts"
import { LEVELS, type Sender } from "./Levels.ts"

/** A call that has arrived and not started. */
export interface Waiter extends Linked<Waiter> {
  readonly sender: Sender
  since: number
  /** -1 while it is in no queue. */
  level: number
  /** The call runs, or is refused, before this returns. */
  answer(starts: boolean): void
}

/** The calls that wait for the event loop, by level and then in order of arrival. */
export class ReadyQueue {
  private readonly lists = Array.from({ length: LEVELS }, () => new List<Waiter>())
  private readonly sizes = new Uint32Array(LEVELS)
  private total = 0

  get size(): number {
    return this.total
  }

  /** The next to start. */
  get best(): Waiter | undefined {
    return this.lists.find(isOccupied)?.first
  }

  /** The next to be shed: the one that has waited longest at the last level. */
  get worst(): Waiter | undefined {
    return this.lists.findLast(isOccupied)?.first
  }

  get oldestSince(): number {
    return this.lists.reduce((oldest, { first }) => Math.min(oldest, first?.since ?? Infinity), Infinity)
  }

  sizeAt(level: number): number {
    return this.sizes[level]
  }

  sizeFrom(level: number): number {
    let size = 0
    for (; level < LEVELS; level++) size += this.sizes[level]
    return size
  }

  add(waiter: Waiter, level: number): void {
    waiter.level = level
    this.lists[level].push(waiter)
    this.sizes[level]++
    this.total++
  }

  remove(waiter: Waiter): void {
    if (waiter.level < 0) return
    this.lists[waiter.level].remove(waiter)
    this.sizes[waiter.level]--
    this.total--
    waiter.level = -1
  }

  /** Moves each waiter to the level that it would get now. */
  regroup(levelOf: (sender: Sender) => number): void {
    for (const waiter of this.lists.flatMap((list) => list.toArray()).sort((a, b) => a.since - b.since)) {
      this.remove(waiter)
      this.add(waiter, levelOf(waiter.sender))
    }
  }
}

const isOccupied = (list: List<Waiter>): boolean => list.first !== undefined
