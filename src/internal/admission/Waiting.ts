import * as Effect from "effect/Effect"
import type { Decision, Wait } from "../kernel/Ticket.ts"
import { isolated } from "../runtime/fibers.ts"
import type { Timer } from "../runtime/Timers.ts"
import type { Reason } from "./BulkheadError.ts"
import type { Permit } from "./Permit.ts"

/**
 * A caller's wait for its answer. It is a class because V8 moves the object literals of a long queue to its old
 * generation, where they keep finished calls alive and double the cost of a call.
 */
export class Waiting implements Wait<Reason> {
  readonly since: number
  private readonly permit: Permit
  private readonly timer: Timer<Permit> | undefined
  private resume: ((effect: Effect.Effect<void>) => void) | undefined = undefined

  constructor(permit: Permit, since: number, timer: Timer<Permit> | undefined) {
    this.permit = permit
    this.since = since
    this.timer = timer
  }

  get _tag(): "Wait" {
    return "Wait"
  }

  get maxWait(): number {
    return this.timer === undefined ? Infinity : Math.round((this.timer.at - this.since) * 1000) / 1000
  }

  get until(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.permit.state === "waiting") this.resume = resume
      else resume(Effect.void)
    })
  }

  /** The call has its answer. Returns whether its caller is asleep, and so needs `wake`. */
  stop(): boolean {
    this.timer?.cancel()
    return this.resume !== undefined
  }

  wake(): void {
    const { resume } = this
    this.resume = undefined
    isolated(resume!, Effect.void)
  }

  next(): Decision<Reason> {
    return this.permit.gate.afterWait(this.permit)
  }

  cancel(): void {
    this.permit.gate.withdraw(this.permit)
  }
}
