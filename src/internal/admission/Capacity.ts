import * as Semaphore from "effect/Semaphore"
import { runNow } from "../runtime/runNow.ts"

/** The Semaphore that owns a gate's permits, with the counts that it does not publish. Nobody ever waits on it. */
export class Capacity {
  limit: number
  held = 0
  /** Permits that were given back and have not reached the Semaphore, because another call may take them over. */
  private inHand = 0
  private readonly semaphore: Semaphore.Semaphore

  constructor(limit: number) {
    this.limit = limit
    this.semaphore = Semaphore.makeUnsafe(limit)
  }

  /** Negative while running work exceeds a lowered limit. */
  get free(): number {
    return this.limit - this.held
  }

  take(permits: number): boolean {
    if (permits > this.free) return false
    const missing = permits - this.inHand
    if (missing > 0 && !runNow(this.semaphore.takeIfAvailable(missing))) return false
    this.inHand = Math.max(0, -missing)
    this.held += permits
    return true
  }

  giveBack(permits: number): void {
    this.held -= permits
    this.inHand += permits
  }

  /** Returns to the Semaphore what no waiter took over, but for one permit, which the next caller would only ask for. */
  returnUnclaimed(): void {
    if (this.inHand <= 1) return
    runNow(this.semaphore.release(this.inHand - 1))
    this.inHand = 1
  }

  resize(limit: number): void {
    this.limit = limit
    runNow(this.semaphore.resize(limit))
  }
}
