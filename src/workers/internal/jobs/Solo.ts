import * as Latch from "effect/Latch"

/**
 * The turn to run a job that has lost a process. One job has it at a time, across all the queues of a store, so the job
 * that killed the process cannot take the others with it a second time.
 */
export class Solo {
  /** Open while a job has the turn. */
  readonly taken: Latch.Latch = Latch.makeUnsafe()
  /** Open while none has. */
  readonly free: Latch.Latch = Latch.makeUnsafe(true)
  /** The claims whose job is not running. Those jobs too would lose an attempt with the process. */
  readonly holding: Set<object> = new Set()

  tryTake(): boolean {
    this.free.closeUnsafe()
    return this.taken.openUnsafe()
  }

  release(): void {
    this.taken.closeUnsafe()
    this.free.openUnsafe()
  }
}
