import { ownTimeLeft } from "../kernel/deadline.ts"
import { nowOn } from "../runtime/clock.ts"
import { Backlog } from "./Backlog.ts"
import type { Reason } from "./BulkheadError.ts"
import type { Permit } from "./Permit.ts"
import { Places } from "./Places.ts"

/** Checked options, with durations in milliseconds. */
export interface QueueOptions {
  readonly size: number
  readonly maxWait: number
}

/** The rules of a gate's queue: how many may wait and for how long, and what changes under overload. */
export class WaitingRoom {
  readonly places: Places = new Places(0)
  private options: QueueOptions | undefined = undefined
  /** Set only where the queue sheds, since a batch job's backlog is no overload. */
  private backlog: Backlog | undefined = undefined

  get maxWait(): number {
    return this.options?.maxWait || Infinity
  }

  /** Whether overload has left it fewer places than its options give. */
  get isShortened(): boolean {
    return this.places.size < this.size
  }

  private get size(): number {
    return this.options?.maxWait ? this.options.size : 0
  }

  /** Those who wait already keep their places and their `maxWait`. */
  update(options: QueueOptions | undefined): void {
    this.options = options
    this.places.resize(this.size)
  }

  shed(): void {
    this.backlog ??= new Backlog()
  }

  arrived({ clock, gate }: Permit): void {
    const { backlog, size } = this
    if (backlog === undefined) return
    const { limit } = gate.capacity
    backlog.arrived(nowOn(clock), gate.admission.queued, limit)
    this.places.resize(backlog.isStanding ? Math.min(size, backlog.shortLength(limit)) : size)
  }

  departed(heldMillis: number): void {
    this.backlog?.departed(heldMillis)
  }

  /** The reason to refuse a call whose deadline cannot cover its work, and the wait for `ahead` calls before it. */
  tooLate(permit: Permit, ahead: number): Reason | undefined {
    const { backlog } = this
    if (backlog === undefined) return undefined
    const remainingMillis = ownTimeLeft(permit.enclosing, permit.caller)
    const expectedMillis = backlog.waitMillis(ahead, permit.gate.capacity.limit) + backlog.workMillis
    return remainingMillis < expectedMillis ? { _tag: "DeadlineTooNear", expectedMillis, remainingMillis } : undefined
  }
}
