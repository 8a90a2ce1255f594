import type * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import { retryAfterOf } from "../../compartment/knownErrors.ts"
import type { Frame } from "../../kernel/Frame.ts"
import { failureOf, isFromHandler, type Outcome } from "../../kernel/outcome.ts"
import type { Ticket } from "../../kernel/Ticket.ts"
import { nowOn } from "../../runtime/clock.ts"
import type { AnyExit } from "../../runtime/fibers.ts"
import type { Receipt } from "./Account.ts"
import { amountOf, type Cost } from "./cost.ts"
import type { Quota } from "./Rules.ts"
import type { Supply } from "./Supply.ts"
import { isConflict } from "./Throttling.ts"

/** One attempt that a rate limit has let through. It tells the rate limit what the attempt used, and how it ended. */
export class Turn implements Ticket {
  readonly supply: Supply
  /** Only a turn with quotas needs a frame, in which `report` finds it. */
  readonly needs: "nothing" | "stopwatch"
  private readonly receipt: Receipt
  private readonly cost: Cost
  private readonly key: string | undefined
  private readonly clock: Clock.Clock
  private readonly startedAt: number
  private reported: Map<string, number> | undefined = undefined
  private isAnswered = false

  constructor(supply: Supply, receipt: Receipt, cost: Cost, key: string | undefined, clock: Clock.Clock, now: number) {
    this.supply = supply
    this.needs = supply.rules.quotas.length > 1 ? "stopwatch" : "nothing"
    this.receipt = receipt
    this.cost = cost
    this.key = key
    this.clock = clock
    this.startedAt = now
    supply.started(cost)
  }

  get _tag(): "Admit" {
    return "Admit"
  }

  /** What it has reported for the quota so far. */
  usageOf(quota: Quota): number | undefined {
    return this.reported?.get(quota.id)
  }

  report(quota: Quota, usage: number): void {
    const change = usage - (this.usageOf(quota) ?? amountOf(this.cost, quota))
    ;(this.reported ??= new Map()).set(quota.id, usage)
    if (change === 0) return
    this.supply.corrected(quota, change)
    this.receipt.correct(quota, change, nowOn(this.clock))
  }

  firstElement(): void {
    if (this.isAnswered) return
    this.isAnswered = true
    this.receipt.answered(nowOn(this.clock))
    this.supply.throttling.succeeded(this.key, this.startedAt)
  }

  settle(outcome: Outcome, exit: AnyExit | undefined, frame: Frame | undefined): void {
    if (outcome === "succeeded") this.firstElement()
    else if (outcome === "failed" && exit?._tag === "Failure") this.failed(failureOf(exit.cause), frame)
    this.supply.ended(this.cost)
  }

  private failed(failure: Cause.Fail<unknown> | undefined, frame: Frame | undefined): void {
    if (failure === undefined || isFromHandler(failure)) return
    const { error } = failure
    const { clock, supply } = this
    const verdict = supply.classifier.safeVerdictOn(error)
    // After any other failure the request may still be on its way.
    if (verdict === "failure") return
    const now = nowOn(clock)
    const isFirstAnswer = !this.isAnswered
    this.isAnswered = true
    if (isFirstAnswer) this.receipt.answered(now)
    if (verdict === "answer") return
    // The pause comes before the refund, which would let a waiter start.
    if (verdict === "throttled" && !isConflict(error)) {
      supply.throttled(this.key, retryAfterOf(error, clock.currentTimeMillisUnsafe()), this.startedAt, now)
    }
    if (!isFirstAnswer || this.reported !== undefined || frame?.attempt?.hasHadEffect === true) return
    for (const quota of supply.rules.quotas.slice(1)) this.report(quota, 0)
  }
}
