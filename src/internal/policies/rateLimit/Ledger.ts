import * as Effect from "effect/Effect"
import { EPSILON } from "../../runtime/clock.ts"
import { type Account, type Holder, MAX_STEP, RAMP_STEPS, type Receipt, type Shortage } from "./Account.ts"
import { amountOf, type Cost } from "./cost.ts"
import { type Entry, Meter } from "./Meter.ts"
import type { Quota } from "./Rules.ts"

/** The quotas and the pause of one name, in this process. `redis/script.ts` is the same for a fleet. */
export class Ledger {
  private readonly meters = new Map<string, Meter>()
  private readonly holders = new Set<Holder>()
  /** Those of the rate limit that closed last. */
  private quotas: ReadonlyArray<Quota> = []
  private pausedUntil = -Infinity
  private step = 0
  private sincePause = 0

  open(holder: Holder): Account {
    this.holders.add(holder)
    return {
      take: (cost, now) => this.take(holder.rules.quotas, cost, now),
      pause: (millis, now) => this.pause(millis, now),
      close: Effect.sync(() => {
        this.holders.delete(holder)
        this.quotas = holder.rules.quotas
      })
    }
  }

  /** Whether a new ledger would do as well. */
  isIdle(now: number): boolean {
    return this.holders.size === 0 && now >= this.pausedUntil &&
      this.quotas.every((quota) => this.meterOf(quota).isEmpty(quota, now))
  }

  meterOf({ id }: Quota): Meter {
    let meter = this.meters.get(id)
    if (meter === undefined) this.meters.set(id, meter = new Meter())
    return meter
  }

  onRefund(): void {
    for (const holder of this.holders) holder.onRefund()
  }

  private take(quotas: ReadonlyArray<Quota>, cost: Cost, now: number): Receipt | Shortage {
    let longest = this.paused(now)
    for (const quota of quotas) {
      const shortage = this.meterOf(quota).shortage(quota, amountOf(cost, quota), now)
      if (shortage !== undefined && shortage.at > (longest?.at ?? -Infinity)) longest = shortage
    }
    if (longest !== undefined) return longest
    this.sincePause++
    return new Entries(this, quotas, quotas.map((quota) => this.meterOf(quota).take(quota, amountOf(cost, quota), now)))
  }

  private paused(now: number): Shortage | undefined {
    if (now >= this.pausedUntil + this.step * RAMP_STEPS) return undefined
    const at = this.pausedUntil + Math.round(this.step * Math.min(RAMP_STEPS, Math.log2(this.sincePause + 1)))
    return at <= now + EPSILON ? undefined : { _tag: "Shortage", quota: undefined, at, soonest: at }
  }

  private pause(millis: number, now: number): void {
    if (now + millis <= this.pausedUntil) return
    this.pausedUntil = now + millis
    this.step = Math.min(millis / RAMP_STEPS, MAX_STEP)
    this.sincePause = 0
  }
}

/** Where one call's cost stands in each quota. */
class Entries implements Receipt {
  private readonly ledger: Ledger
  private readonly quotas: ReadonlyArray<Quota>
  private readonly entries: ReadonlyArray<Entry>

  constructor(ledger: Ledger, quotas: ReadonlyArray<Quota>, entries: ReadonlyArray<Entry>) {
    this.ledger = ledger
    this.quotas = quotas
    this.entries = entries
  }

  get _tag(): "Receipt" {
    return "Receipt"
  }

  start(now: number): boolean {
    if (this.entries.some(({ isGone }) => isGone)) return false
    this.entries.forEach((entry, index) => {
      entry.seenAt = now
      entry.arrivesBy = Math.max(entry.arrivesBy, now + this.quotas[index].margin)
    })
    return true
  }

  answered(now: number): void {
    for (const entry of this.entries) {
      entry.unanswered--
      entry.seenAt = now
    }
  }

  correct(quota: Quota, change: number, now: number): void {
    const meter = this.ledger.meterOf(quota)
    if (change > 0) return meter.charge(quota, change, now)
    const entry = this.entries[this.quotas.findIndex(({ id }) => id === quota.id)]
    if (entry !== undefined && meter.refund(entry, -change) > 0) this.ledger.onRefund()
  }
}
