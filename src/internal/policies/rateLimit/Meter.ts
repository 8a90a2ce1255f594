import { EPSILON } from "../../runtime/clock.ts"
import type { Shortage } from "./Account.ts"
import { COLD_AFTER, type Quota, SLOTS } from "./Rules.ts"

/** What calls that started close together have taken. */
export class Entry {
  readonly from: number
  amount = 0
  /** Its calls that have had no answer. */
  unanswered = 0
  /** The latest start or answer. */
  seenAt: number
  /** By then its calls have reached the provider, answered or not. */
  arrivesBy: number
  /** It has left its window, and others may have taken its place. A bucket has no window to leave. */
  isGone = false

  constructor(now: number) {
    this.from = this.seenAt = this.arrivesBy = now
  }
}

/**
 * What has been taken from one quota and still counts. A provider counts a call when it arrives, so a sliding window
 * begins at the call's answer, or at the end of the margin if that comes first.
 */
export class Meter {
  /** Oldest first. Only a sliding window adds a second. */
  private readonly entries: Array<Entry> = []
  private used = 0
  private refilledAt = -Infinity
  private takenAt = -Infinity
  private coldUntil = -Infinity

  /** Undefined if `amount` fits. */
  shortage(quota: Quota, amount: number, now: number): Shortage | undefined {
    this.expire(quota, now)
    let excess = this.used + amount - quota.limit
    if (excess <= 0) return undefined
    if (quota.algorithm === "token-bucket") {
      const at = now + excess * quota.window / quota.limit
      return at <= now + EPSILON ? undefined : { _tag: "Shortage", quota, at, soonest: at }
    }
    let at = now
    let soonest = now
    for (const entry of this.entries) {
      at = Math.max(at, endOf(entry, quota, entry.unanswered === 0))
      soonest = Math.max(soonest, endOf(entry, quota, true))
      if ((excess -= entry.amount) <= 0) break
    }
    return { _tag: "Shortage", quota, at, soonest }
  }

  /** Takes `amount` for a call that starts now. */
  take(quota: Quota, amount: number, now: number): Entry {
    if (now - this.takenAt > quota.window * COLD_AFTER) this.coldUntil = now + quota.coldMargin
    this.takenAt = now
    const entry = this.add(quota, amount, now)
    entry.unanswered++
    entry.arrivesBy = Math.max(entry.arrivesBy, now + quota.margin, this.coldUntil)
    return entry
  }

  /** Takes `amount` whether or not it fits. */
  charge(quota: Quota, amount: number, now: number): void {
    this.expire(quota, now)
    const entry = this.add(quota, amount, now)
    entry.arrivesBy = Math.max(entry.arrivesBy, now)
  }

  /** An entry that has left the window is empty, so a late refund makes no room in a later one. */
  refund(entry: Entry, amount: number): number {
    const refunded = Math.min(amount, entry.amount)
    entry.amount -= refunded
    this.used -= refunded
    return refunded
  }

  isEmpty(quota: Quota, now: number): boolean {
    this.expire(quota, now)
    return this.entries.length === 0
  }

  private add(quota: Quota, amount: number, now: number): Entry {
    let entry = this.entries.at(-1)
    if (entry === undefined || (quota.algorithm === "sliding-window" && now >= entry.from + quota.window / SLOTS)) {
      this.entries.push(entry = new Entry(now))
    }
    entry.amount += amount
    entry.seenAt = now
    this.used += amount
    return entry
  }

  private expire(quota: Quota, now: number): void {
    const { entries } = this
    const isBucket = quota.algorithm === "token-bucket"
    let refill = (now - this.refilledAt) * quota.limit / quota.window
    this.refilledAt = now
    while (entries.length > 0) {
      const entry = entries[0]
      if (isBucket) refill -= this.refund(entry, refill)
      if (isBucket ? entry.amount > 0 : endOf(entry, quota, entry.unanswered === 0) > now + EPSILON) return
      this.refund(entry, Infinity)
      entry.isGone = !isBucket
      entries.shift()
    }
    // A bucket's fractions would leave a rounding error.
    this.used = 0
  }
}

const endOf = (entry: Entry, { algorithm, window }: Quota, isAnswered: boolean): number =>
  window +
  (algorithm === "fixed-window" ? entry.from : isAnswered ? Math.min(entry.seenAt, entry.arrivesBy) : entry.arrivesBy)
