import { type AnyFiber } from "../time/clock.ts"
import { Frame, frameOf, isInside } from "./Frame.ts"
import type { Permit } from "./Permit.ts"

/** A permit that lasts for a Scope. Its work runs in the user's own fiber. */
export class ScopedFrame extends Frame {
  /** The fiber that took the permit or, for a Stream, the last one to pull. */
  fiber: AnyFiber
  interrupted = false

  constructor(permit: Permit) {
    super(permit.enclosing, permit.clock, permit)
    this.fiber = permit.caller
  }

  override interrupt(): void {
    if (!this.running) return
    this.interrupted = true
    this.orphans++
    // A fiber that has moved on from the permit's region is doing other work now.
    if (isInside(frameOf(this.fiber), this)) this.fiber.interruptUnsafe()
    this.permit!.abandon()
  }
}
