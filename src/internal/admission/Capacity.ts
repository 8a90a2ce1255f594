import * as Effect from "effect/Effect"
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
  /** What the Semaphore had left after it was last used, since it does not publish that. */
  private left: number

  constructor(limit: number) {
    this.semaphore = Semaphore.makeUnsafe(limit)
    this.total = limit
    this.left = this.use(Effect.void)
  }

  get limit(): number {
    return this.total
  }

  get held(): number {
    return this.inUse
  }

  /** Negative while running work exceeds a lowered limit. */
  get free(): number {
    return this.left + this.spare
  }

  take(permits: number): boolean {
    const missing = permits - this.spare
    if (missing > 0) {
      // It has said no already, and nothing has gone back since.
      if (this.left <= 0) return false
      if (!runNow(this.semaphore.takeIfAvailable(missing))) return false
      this.left -= missing
    }
    this.spare = Math.max(0, -missing)
    this.inUse += permits
    return true
  }

  giveBack(permits: number): void {
    this.inUse -= permits
    this.spare += permits
    if (this.left < 0) this.returnSpare(0)
  }

  /** Returns to the Semaphore what no waiter took over, but for `keep` permits, which the next caller would ask for. */
  returnSpare(keep: number): void {
    if (this.spare <= keep) return
    this.left = runNow(this.semaphore.release(this.spare - keep))
    this.spare = keep
  }

  resize(limit: number): void {
    this.returnSpare(0)
    this.total = limit
    this.left = this.use(this.semaphore.resize(limit))
  }

  private use(change: Effect.Effect<void>): number {
    return runNow(Effect.andThen(change, this.semaphore.release(0)))
  }
}
