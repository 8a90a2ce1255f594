import type { Receipt } from "../Account.ts"
import type { Quota } from "../Rules.ts"

/** A call that starts this soon after Redis took its cost is on time, however small the margin. */
const MIN_SLACK = 5

interface Corrections {
  correct(quota: Quota, change: number, takenAt: number): void
  postpone(quota: Quota, takenAt: number): void
}

/** The receipt of all the calls that one request to Redis has served. */
export class RedisReceipt implements Receipt {
  readonly _tag = "Receipt"
  private readonly account: Corrections
  private readonly quotas: ReadonlyArray<Quota>
  /** For each quota, by the store's clock. */
  private readonly takenAt: ReadonlyArray<number>
  /** When the calls would start if nothing held them up. */
  private readonly dueAt: number

  constructor(account: Corrections, quotas: ReadonlyArray<Quota>, takenAt: ReadonlyArray<number>, dueAt: number) {
    this.account = account
    this.quotas = quotas
    this.takenAt = takenAt
    this.dueAt = dueAt
  }

  /** A blocked event loop can hold a call up beyond its margin. Named quotas stay put, where their refunds find them. */
  start(now: number): boolean {
    const [calls] = this.quotas
    const isLate = now - this.dueAt > Math.max(calls.margin, MIN_SLACK)
    if (isLate && calls.algorithm === "sliding-window") this.account.postpone(calls, this.takenAt[0])
    return true
  }

  answered(): void {}

  correct(quota: Quota, change: number): void {
    this.account.correct(quota, change, this.takenAt[this.quotas.findIndex(({ id }) => id === quota.id)] ?? 0)
  }
}
