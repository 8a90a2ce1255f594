import { schedule } from "../runtime/fibers.ts"
import type { Permit } from "./Permit.ts"

/** Waiters woken in a row before the event loop gets a turn: well under a millisecond of the gate's own work. */
const STREAK = 256

/** Resumes granted and refused callers in a loop. A woken caller can finish and wake the next, so recursion would overflow. */
export class Waker {
  private readonly toWake: Array<Permit | undefined> = []
  private next = 0
  private count = 0
  private busy = false
  private streak = 0

  add(permit: Permit): void {
    this.toWake[this.count++] = permit
  }

  /** `backlog` says whether more callers wait behind these. */
  run(backlog: boolean): void {
    if (this.busy || this.count === 0) return
    this.busy = true
    while (this.next < this.count) {
      const permit = this.toWake[this.next]!
      if (++this.streak > STREAK) return this.pauseBefore(permit)
      this.toWake[this.next++] = undefined
      if (this.next === this.count) this.next = this.count = 0
      permit.wake()
    }
    this.busy = false
    if (!backlog) this.streak = 0
  }

  private pauseBefore(permit: Permit): void {
    // Under steady load the list may never empty, and would only grow.
    this.toWake.splice(0, this.next)
    this.count -= this.next
    this.next = 0
    schedule(permit.caller, () => {
      this.streak = 0
      this.busy = false
      this.run(true)
    })
  }
}
