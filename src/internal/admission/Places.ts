import * as Queue from "effect/Queue"
import { runNow } from "../runtime/fibers.ts"

/**
 * The places in a gate's queue. A bounded Queue has one item for each waiter, and a call may wait only if that Queue
 * accepts one more. The waiters' order is kept in `Line`s, since a Queue cannot give up an item from its middle.
 */
export class Places {
  readonly size: number
  private readonly taken: Queue.Queue<true>

  constructor(size: number) {
    this.size = size
    this.taken = runNow(Queue.dropping<true>(size))
  }

  take(): boolean {
    return Queue.offerUnsafe(this.taken, true)
  }

  giveBack(): void {
    Queue.takeUnsafe(this.taken)
  }
}
