import * as Duration from "effect/Duration"
import * as Latch from "effect/Latch"
import type { Reason as GateReason } from "../../admission/BulkheadError.ts"
import { Gate, type GateSettings } from "../../admission/Gate.ts"
import type { Classifier } from "../../compartment/Classifier.ts"
import { Reporter } from "../../compartment/Reporter.ts"
import type { Claim } from "../../kernel/Claim.ts"
import { ownTimeLeft } from "../../kernel/deadline.ts"
import type { Drainable } from "../../kernel/drain.ts"
import { type Frame, isNoWait } from "../../kernel/Frame.ts"
import type { Guarding } from "../../kernel/GuardRunner.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { type Decision, type Refusal, refusal } from "../../kernel/Ticket.ts"
import { type AnyFiber, clockOf, EPSILON, nowOn } from "../../runtime/clock.ts"
import type { Answer, OpenAccount, Receipt, Shortage } from "./Account.ts"
import { Asking } from "./Asking.ts"
import { amountOf, type Cost, ONE_CALL, tooHeavy } from "./cost.ts"
import { rateLimitRejection, type Reason } from "./RateLimitError.ts"
import { Queued, Request } from "./Request.ts"
import type { Rules } from "./Rules.ts"
import { Supply } from "./Supply.ts"
import { Turn } from "./Turn.ts"
import { TurnQueue } from "./TurnQueue.ts"

export const CLOSED: Refusal<Reason> = refusal({ _tag: "Closed" })

/** The gate waits a moment longer, so that a turn which comes at the very end of `maxWait` is still taken. */
const gateSettings = ({ queue }: Rules): GateSettings => ({
  queue: queue && { size: queue.size, maxWait: queue.maxWait && queue.maxWait + 2 * EPSILON }
})

/** The guard of a rate limit. A call takes its turn at once if nobody waits, and otherwise joins a gate's queue. */
export class Pacer implements Guarding<Reason>, Drainable {
  readonly name: string
  readonly refusals: Refusals<Reason>
  readonly supply: Supply
  /** Opens as soon as the rate limit closes: it does not follow running work, so it has nothing to wait for. */
  readonly drained: Latch.Latch = Latch.makeUnsafe()
  /** It is only a waiting room: each of its permits goes back as soon as its caller has woken. */
  private readonly gate: Gate
  private readonly queue: TurnQueue

  constructor(rules: Rules, classifier: Classifier, reporter: Reporter, unshared: OpenAccount) {
    this.name = reporter.name
    this.refusals = new Refusals(rateLimitRejection, reporter)
    this.supply = new Supply(rules, classifier, reporter, unshared, () => this.queue.reconsider())
    this.gate = new Gate({
      ...gateSettings(rules),
      limit: Number.MAX_SAFE_INTEGER,
      admission: (gate) => new TurnQueue(gate, this.supply),
      share: (gate) => gate.admission
    }, new Reporter(this.name))
    this.queue = this.gate.admission as TurnQueue
  }

  get queued(): number {
    return this.queue.queued
  }

  update(rules: Rules): void {
    this.supply.rules = rules
    this.gate.update(gateSettings(rules))
    this.queue.reconsider()
  }

  /** The refusal of a cost that can never fit. */
  tooHeavy(cost: Cost): Refusal<Reason> | undefined {
    const quota = tooHeavy(this.supply.rules.quotas, cost)
    if (quota === undefined) return undefined
    const { limit, name, window } = quota
    return refusal({ _tag: "TooHeavy", quota: name!, cost: amountOf(cost, quota), limit, windowMillis: window })
  }

  /** Without named quotas, a turn that is never settled only counts until the end of its margin. */
  pass(caller: AnyFiber, { key }: Claim): Turn | undefined {
    const { account, rules, throttling } = this.supply
    if (account === undefined || rules.quotas.length > 1 || this.queue.queued > 0 || this.gate.isClosed) return
    const clock = clockOf(caller)
    const now = nowOn(clock)
    const answer = throttling.heldUntil(key) > now ? undefined : account.take(ONE_CALL, now)
    return answer?._tag === "Receipt" ? new Turn(this.supply, answer, ONE_CALL, key, clock, now) : undefined
  }

  decide(caller: AnyFiber, enclosing: Frame | undefined, claim: Claim, cost: Cost = ONE_CALL): Decision<Reason> {
    const refused = this.gate.isClosed ? CLOSED : this.tooHeavy(cost)
    if (refused !== undefined) return refused
    const { supply } = this
    const account = supply.open(caller)
    const clock = clockOf(caller)
    const now = nowOn(clock)
    if (this.queue.queued > 0 || supply.throttling.heldUntil(claim.key) > now + EPSILON) {
      return this.wait(caller, enclosing, claim, cost, undefined)
    }
    const answer = account.take(cost, now)
    if (answer?._tag === "Receipt") return new Turn(supply, answer, cost, claim.key, clock, now)
    if (answer !== undefined) return this.wait(caller, enclosing, claim, cost, answer)
    const next = (answer: Answer): Decision<Reason> => {
      if (answer?._tag === "Receipt") return this.start(caller, enclosing, claim, cost, answer)
      if (answer === undefined || this.gate.isClosed) return this.decide(caller, enclosing, claim, cost)
      return answer._tag === "Shortage" ? this.wait(caller, enclosing, claim, cost, answer) : refusal(answer)
    }
    const asking = new Asking(cost, next, (receipt) => supply.giveBack(receipt, cost, nowOn(clock)))
    account.ask!([asking])
    return asking
  }

  close(): boolean {
    this.gate.close()
    this.drained.openUnsafe()
    return false
  }

  halt(): void {}

  /** Starts a call that has waited for its receipt. One that a blocked event loop held up for a whole window asks again. */
  private start(
    caller: AnyFiber,
    enclosing: Frame | undefined,
    claim: Claim,
    cost: Cost,
    receipt: Receipt
  ): Decision<Reason> {
    const clock = clockOf(caller)
    const now = nowOn(clock)
    if (!this.gate.isClosed && receipt.start(now)) return new Turn(this.supply, receipt, cost, claim.key, clock, now)
    this.supply.giveBack(receipt, cost, now)
    return this.decide(caller, enclosing, claim, cost)
  }

  private wait(
    caller: AnyFiber,
    enclosing: Frame | undefined,
    claim: Claim,
    cost: Cost,
    shortage: Shortage | undefined
  ): Decision<Reason> {
    const clock = clockOf(caller)
    const now = nowOn(clock)
    if (this.gate.places.size === 0 || isNoWait(enclosing, caller)) return this.noTurn(claim, shortage, now)
    const patience = Math.min(this.supply.rules.queue!.maxWait, ownTimeLeft(enclosing, caller))
    const request = new Request(claim, cost, caller, enclosing, now, now + patience)
    return this.follow(request, this.gate.decide(caller, enclosing, request))
  }

  /** Turns the gate's decision into the rate limit's. */
  follow(request: Request, decision: Decision<GateReason>): Decision<Reason> {
    const { answer, caller, clock, cost } = request
    if (decision._tag === "Wait") return new Queued(this, request, decision)
    if (decision._tag === "Admit") {
      decision.release!(undefined)
      return this.start(caller, request.enclosing, request, cost, answer as Receipt)
    }
    this.giveBack(request)
    if (decision.reason._tag === "Closed") return CLOSED
    if (answer?._tag === "StoreDown") return refusal(answer)
    return this.tooHeavy(cost) ?? this.noTurn(request, answer?._tag === "Shortage" ? answer : undefined, nowOn(clock))
  }

  giveBack({ answer, clock, cost }: Request): void {
    if (answer?._tag === "Receipt") this.supply.giveBack(answer, cost, nowOn(clock))
  }

  /** `retryAfter` is when a newcomer would get its turn, if no other process takes one. */
  private noTurn({ key }: Claim, own: Shortage | undefined, now: number): Refusal<Reason> {
    const { queue, supply } = this
    const shortage = own ?? queue.shortage
    const turnAt = Math.max(now, shortage?.at ?? now) + queue.millisFor(queue.queued)
    const heldUntil = supply.throttling.heldUntil(key)
    const retryAfter = Duration.millis(Math.max(1, Math.ceil(Math.max(turnAt, heldUntil) - now - EPSILON)))
    if (heldUntil > now || (shortage !== undefined && shortage.quota === undefined)) {
      return refusal({ _tag: "Throttled" }, retryAfter)
    }
    const { limit, name, window } = shortage?.quota ?? supply.rules.quotas[0]
    const reason = { _tag: "Exceeded", limit, windowMillis: window } as const
    return refusal(name === undefined ? reason : { ...reason, quota: name }, retryAfter)
  }
}
