import * as Queue from "effect/Queue"
import { runNow } from "../runtime/fibers.ts"

/**
 * The places in a gate's queue. A bounded Queue has one item for each waiter, and a call may wait only if that Queue
 * accepts one more. The waiters' order is kept in `Line`s, since a Queue cannot give up an item from its middle.
 */
export class Places {
  private bound: number
  private taken: Queue.Queue<true>
  /** Waiters beyond a lowered bound. They keep waiting, and their places go when they do. */
  private excess = 0

  constructor(size: number) {
    this.bound = size
    this.taken = runNow(Queue.dropping<true>(size))
  }

  get size(): number {
    return this.bound
  }

  take(): boolean {
    return Queue.offerUnsafe(this.taken, true)
  }

  giveBack(): void {
    if (this.excess > 0) this.excess--
    else Queue.takeUnsafe(this.taken)
  }

  resize(size: number): void {
    if (size === this.bound) return
    this.excess += Queue.sizeUnsafe(this.taken)
    this.bound = size
    this.taken = runNow(Queue.dropping<true>(size))
    while (this.excess > 0 && this.take()) this.excess--
  }
}
