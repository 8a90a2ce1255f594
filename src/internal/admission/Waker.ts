import * as Effect from "effect/Effect"
import type { Permit } from "./Permit.ts"

/** Waiters woken in a row before the event loop gets a turn: well under a millisecond of the gate's own work. */
const STREAK = 256

/** Resumes the callers that have their answer, in a loop: a woken caller can finish and free the next at once. */
export class Waker {
  private first: Permit | undefined = undefined
  private last: Permit | undefined = undefined
  private busy = false
  private streak = 0

  add(permit: Permit): void {
    if (permit.resume === undefined) return
    if (this.last === undefined) this.first = permit
    else this.last.nextToWake = permit
    this.last = permit
  }

  /** `backlog` says whether more callers wait behind these. */
  run(backlog: boolean): void {
    if (this.busy || this.first === undefined) return
    this.busy = true
    while (this.first !== undefined) {
      const permit: Permit = this.first
      this.first = permit.nextToWake
      permit.nextToWake = undefined
      if (this.first === undefined) this.last = undefined
      if (++this.streak > STREAK) return this.pauseBefore(permit)
      resume(permit)
    }
    this.busy = false
    if (!backlog) this.streak = 0
  }

  private pauseBefore(permit: Permit): void {
    permit.caller.currentDispatcher.scheduleTask(() => {
      this.streak = 0
      resume(permit)
      this.busy = false
      this.run(true)
    }, 0)
  }
}

const resume = (permit: Permit): void => {
  const resume = permit.resume!
  permit.resume = undefined
  resume(Effect.void)
}
