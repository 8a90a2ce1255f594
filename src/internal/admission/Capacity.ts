import * as Semaphore from "effect/Semaphore"
import { runNow } from "../runtime/fibers.ts"

/**
 * A gate's permits. The Semaphore decides whether there is one to give out. Nobody waits on it, because its waiters have
 * no bound and can be overtaken.
 */
export class Capacity {
  private readonly semaphore: Semaphore.Semaphore
  private total: number
  private inUse = 0
  /** Permits that the Semaphore gave out and that have come back. The next call takes them over without asking. */
  private spare = 0
  /** The Semaphore has refused this many and has had none back since, so it is not asked for as many again. */
  private refused = Infinity

  constructor(limit: number) {
    this.semaphore = Semaphore.makeUnsafe(limit)
    this.total = limit
  }

  get limit(): number {
    return this.total
  }

  get held(): number {
    return this.inUse
  }

  /** Negative while running work exceeds a lowered limit. */
  get free(): number {
    return this.total - this.inUse
  }

  take(permits: number): boolean {
    const missing = permits - this.spare
    if (missing >= this.refused) return false
    if (missing > 0 && !runNow(this.semaphore.takeIfAvailable(missing))) {
      this.refused = missing
      return false
    }
    this.spare = Math.max(0, -missing)
    this.inUse += permits
    return true
  }

  giveBack(permits: number): void {
    this.inUse -= permits
    this.spare += permits
    if (this.spare > this.free) this.returnSpare(0)
  }

  /** Returns to the Semaphore what no waiter took over, but for `keep` permits, which the next caller would ask for. */
  returnSpare(keep: number): void {
    if (this.spare <= keep) return
    runNow(this.semaphore.release(this.spare - keep))
    this.spare = keep
    this.refused = Infinity
  }

  resize(limit: number): void {
    this.returnSpare(0)
    this.total = limit
    this.refused = Infinity
    runNow(this.semaphore.resize(limit))
  }
}
