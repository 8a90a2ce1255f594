import type { Admission } from "../../admission/Admission.ts"
import type { Gate } from "../../admission/Gate.ts"
import type { Permit } from "../../admission/Permit.ts"
import { Keys, type Lane } from "../../admission/sharing/Keys.ts"
import { Partitions } from "../../admission/sharing/Partitions.ts"
import { Waiters } from "../../admission/sharing/Waiters.ts"
import { EPSILON, nowOn } from "../../runtime/clock.ts"
import { type Timer, Timers } from "../../runtime/Timers.ts"
import type { Answer, Question, Receipt, Shortage } from "./Account.ts"
import { amountOf, tooHeavy } from "./cost.ts"
import type { Request } from "./Request.ts"
import type { Quota } from "./Rules.ts"
import { Shares } from "./Shares.ts"
import type { Supply } from "./Supply.ts"

const requestOf = (permit: Permit): Request => permit.claim as Request

/**
 * The callers that wait for a turn: by priority, then in equal shares among keys. A cost that fits does not go before
 * one that is waiting for room, so small costs cannot starve a big one. No turn is booked ahead, so a waiter that leaves
 * wastes none.
 */
export class TurnQueue implements Admission {
  private readonly gate: Gate
  private readonly supply: Supply
  private readonly keys = new Keys(undefined)
  private readonly partitions = new Partitions({})
  private readonly waiters = new Waiters(this.partitions)
  private readonly shares = this.partitions.all[0].rings.map((ring) => new Shares(ring, (one) => this.millisOf(one)))
  private readonly timers = new Timers<void>(() => this.reconsider())
  private timer: Timer<void> | undefined = undefined
  /** The first waiter, while it is known not to fit. */
  private blocked: Permit | undefined = undefined
  private latest: Shortage | undefined = undefined
  /** When the first of the keys that are paused by themselves may go on. */
  private releaseAt = Infinity
  private unanswered = 0
  /** How many waiters the store served when it was last asked. It is asked for about twice as many. */
  private served = 0

  constructor(gate: Gate, supply: Supply) {
    this.gate = gate
    this.supply = supply
  }

  get queued(): number {
    return this.waiters.length
  }

  /** What last held up a first waiter. */
  get shortage(): Shortage | undefined {
    return this.latest
  }

  arrive(permit: Permit): void {
    const request = requestOf(permit)
    const shares = this.shares[request.rank]
    shares.catchUp(permit)
    this.waiters.add(permit, this.keys.get(request.key), this.partitions.all[0])
    if (permit.line!.length === 1) shares.joined(permit.line as Lane)
    this.advance()
    if (permit.line === undefined) return
    const mayWait = this.soonestFor(permit) <= request.until + EPSILON
    if (mayWait && permit.takePlace()) return
    const refused = mayWait ? this.waiters.displacedBy(permit) : permit
    if (refused !== permit) permit.takePlaceOf(refused)
    this.decide(refused, undefined)
    this.advance()
  }

  leave(permit: Permit, isServed = false): void {
    const shares = this.shares[permit.claim.rank]
    shares.catchUp(permit)
    const lane = this.waiters.remove(permit, false)
    if (isServed) shares.served(lane, permit)
    this.keys.forgetIfIdle(lane.key)
    if (permit === this.blocked) this.blocked = undefined
    if (this.waiters.length === 0) this.timer?.cancel()
  }

  anyWaiter(): Permit | undefined {
    return this.waiters.any()
  }

  /** Looks at the first waiter again, as time has passed or the supply has changed. */
  reconsider(): void {
    this.blocked = undefined
    if (this.waiters.length > 0) this.gate.advance()
  }

  advance(): void {
    while (this.waiters.length > 0 && this.unanswered === 0) {
      const first = this.first()
      if (first === undefined) {
        this.blocked = undefined
        return this.wakeAt(this.waiters.any()!, Infinity)
      }
      if (first === this.blocked && this.timer!.at <= this.releaseAt) return
      const { clock, cost } = requestOf(first)
      // A quota may have been lowered while it waited.
      if (tooHeavy(this.supply.rules.quotas, cost) !== undefined) this.decide(first, undefined)
      else this.follow(first, this.supply.account!.take(cost, nowOn(clock)))
    }
  }

  /** The time that `count` calls need, beyond what the first of them waits. */
  millisFor(count: number): number {
    const calls = this.supply.rules.quotas[0]
    const isEmptyBucket = calls.algorithm === "token-bucket" && this.latest?.quota === calls
    return (isEmptyBucket ? count / calls.limit : Math.floor(count / calls.limit)) * calls.window
  }

  /** How long the quota that last ran short takes to earn a call's cost. Without named quotas, all calls are alike. */
  private millisOf(permit: Permit): number {
    const { quotas } = this.supply.rules
    if (quotas.length === 1) return 0
    const millis = (quota: Quota) => amountOf(requestOf(permit).cost, quota) * quota.window / quota.limit
    return Math.max(millis(quotas[0]), millis(this.latest?.quota ?? quotas[0]))
  }

  /** No turn can come before this. A refund may end the wait for a named quota at any moment. */
  private soonestAfter({ quota, soonest }: Shortage): number {
    return quota?.name !== undefined && this.supply.mayRefund ? -Infinity : soonest
  }

  private soonestFor(permit: Permit): number {
    const { key, since } = requestOf(permit)
    const first = this.blocked === undefined ? since : Math.max(since, this.soonestAfter(this.latest!))
    const place = placeOf(permit.line as Lane, this.supply.rules.quotas.length === 1)
    return Math.max(first + this.millisFor(place - 1), this.supply.throttling.heldUntil(key))
  }

  private follow(first: Permit, answer: Receipt | Shortage | undefined): void {
    if (answer === undefined) return this.ask()
    if (answer._tag === "Receipt") return this.decide(first, answer)
    this.latest = answer
    if (this.soonestAfter(answer) > requestOf(first).until + EPSILON) return this.decide(first, answer)
    this.blocked = first
    this.wakeAt(first, answer.soonest > nowOn(first.clock) + EPSILON ? answer.soonest : answer.at)
  }

  private wakeAt({ caller, clock }: Permit, at: number): void {
    this.timer?.cancel()
    this.timer = this.timers.set(caller, clock, Math.min(at, this.releaseAt), undefined)
  }

  private decide(permit: Permit, answer: Answer): void {
    const isServed = answer?._tag === "Receipt"
    requestOf(permit).answer = answer
    this.leave(permit, isServed)
    if (isServed && this.gate.capacity.take(1)) this.gate.grant(permit)
    else this.gate.refuse(permit, this.gate.full())
  }

  private ask(): void {
    const permits = this.inOrder(this.served * 2 + 2)
    this.unanswered = permits.length
    this.served = 0
    this.supply.account!.ask!(permits.map((permit): Question => ({
      cost: requestOf(permit).cost,
      answer: (answer) => this.onAnswer(permit, answer)
    })))
  }

  /** The account remembers a shortage, so `advance` meets it again. */
  private onAnswer(permit: Permit, answer: Answer): void {
    if (answer?._tag === "Receipt") this.served++
    if (answer?._tag === "StoreDown") {
      for (let waiter = this.anyWaiter(); waiter !== undefined; waiter = this.anyWaiter()) this.decide(waiter, answer)
    } else if (answer?._tag === "Receipt") {
      if (permit.line !== undefined) this.decide(permit, answer)
      else this.supply.giveBack(answer, requestOf(permit).cost, nowOn(permit.clock))
    }
    if (--this.unanswered === 0) this.gate.advance()
  }

  /** The waiter to serve next, among those whose key is not paused. */
  private first(): Permit | undefined {
    let first: Permit | undefined
    this.releaseAt = Infinity
    for (const shares of this.shares) first ??= shares.first(this.mayGo)
    return first
  }

  /** The next `count` of them, as they would be served. */
  private inOrder(count: number): Array<Permit> {
    let found: Array<Permit> = []
    for (const shares of this.shares) {
      if (found.length < count) found = found.concat(shares.inOrder(count - found.length, this.mayGo))
    }
    return found
  }

  private readonly mayGo = (lane: Lane): boolean => {
    const heldUntil = this.supply.throttling.heldUntil(lane.key.id)
    if (heldUntil === -Infinity || heldUntil <= nowOn(lane.first!.clock) + EPSILON) return true
    this.releaseAt = Math.min(this.releaseAt, heldUntil)
    return false
  }
}

/** The least place of a lane's last waiter: after all of a higher priority, and one of each key that it cannot pass. */
const placeOf = ({ length, next, partition, rank }: Lane, hasEqualCosts: boolean): number =>
  partition.queuedByRank.reduce((sum, queued, other) => other < rank ? sum + queued : sum, 0) + length +
  (hasEqualCosts || next === undefined ? partition.lanesByRank[rank] - 1 : 0)
