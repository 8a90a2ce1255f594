import type * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import { runNow } from "../runtime/runNow.ts"
import type { Permit } from "./Permit.ts"

/**
 * Waiters in order of arrival, on a bounded Queue. A Queue cannot give up an item from its middle, so a waiter that
 * leaves is only marked, and the marked ones are swept out when they outnumber the rest.
 */
export class Line {
  /** Always a live waiter. It stands outside the Queue, which cannot be peeked at. */
  first: Permit | undefined = undefined
  length = 0
  private readonly size: number
  /** Made for the second waiter, since most keys never have one. */
  private rest: Queue.Queue<Permit> | undefined = undefined

  /** The owner keeps `length` within `size`, or one more while it decides on a newcomer. */
  constructor(size: number) {
    this.size = size
  }

  push(permit: Permit): void {
    permit.line = this
    if (this.length++ === 0) {
      this.first = permit
      return
    }
    const rest = this.rest ??= runNow(Queue.dropping<Permit>(2 * (this.size + 1)))
    if (Queue.sizeUnsafe(rest) >= 2 * this.length) {
      for (const waiter of runNow(Queue.clear(rest))) if (waiter.line === this) Queue.offerUnsafe(rest, waiter)
    }
    Queue.offerUnsafe(rest, permit)
  }

  remove(permit: Permit): void {
    permit.line = undefined
    this.length--
    while (this.first !== undefined && this.first.line !== this) {
      this.first = this.rest && (Queue.takeUnsafe(this.rest) as Exit.Success<Permit> | undefined)?.value
    }
  }
}
