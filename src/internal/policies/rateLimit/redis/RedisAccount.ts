import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import { type AnyFiber, clockOf, EPSILON, formatMillis, nowOn } from "../../../runtime/clock.ts"
import { startFiber } from "../../../runtime/fibers.ts"
import { Timers } from "../../../runtime/Timers.ts"
import type { Account, Holder, Question, Shortage } from "../Account.ts"
import { amountOf, type Cost } from "../cost.ts"
import type { Quota } from "../Rules.ts"
import { Changes } from "./Changes.ts"
import { RedisReceipt } from "./RedisReceipt.ts"

/** Runs the script. It fails with the cause in words. */
export type Send = (request: string) => Effect.Effect<ReadonlyArray<number>, string>

/** How long callers wait for Redis. */
const TIMEOUT = 1000

/** Redis drops a request that is older than this, which leaves its answer the rest of `TIMEOUT` to come back. */
const STALE_AFTER = 800

/** A request that has had no answer for this long makes way for a new probe. */
const GIVE_UP_AFTER = 30_000

/** It keeps Redis busy for about a millisecond. */
const MAX_BATCH = 1000

const MAX_PENDING = 100_000

/** How soon a cost that did not fit a named quota is tried again, as another process may have had a refund. */
const POLL = 250

const HANDICAP_SHARE = 0.005
const MAX_HANDICAP = 20

interface Exchange {
  readonly sentAt: number
  readonly quotas: ReadonlyArray<Quota>
  readonly changes: Changes
  readonly questions: ReadonlyArray<Question>
  /** Its callers have been refused. */
  isOverdue: boolean
}

/**
 * A rate limit's account in Redis. One request is under way at a time, and carries all that has come up since the last.
 * Until Redis has answered, and again after a failure, that is a probe, which spends nothing and reads Redis's clock.
 */
export class RedisAccount implements Account {
  private readonly send: Send
  private readonly holder: Holder
  private readonly fiber: AnyFiber
  private readonly clock: Clock.Clock
  private readonly timers = new Timers<() => void>((fire) => fire())
  private readonly idle = Latch.makeUnsafe(true)
  private pending: Array<Question> = []
  private changes = new Changes()
  private isBusy = false
  private sending: AnyFiber | undefined = undefined
  /** Requests in a row that Redis dropped as stale. One may be due to a step of its clock. */
  private dropped = 0
  private hasWon = false
  private failure: string | undefined = undefined
  /** Redis's clock less this process's. It errs low, by the time that an answer took to come back. */
  private offset: number | undefined = undefined
  private fastest = Infinity
  /** The last cost that did not fit, which answers for any that is as big. */
  private known: { readonly shortage: Shortage; readonly amount: number; readonly rules: object } | undefined

  constructor(send: Send, holder: Holder, fiber: AnyFiber) {
    this.send = send
    this.holder = holder
    this.fiber = fiber
    this.clock = clockOf(fiber)
    this.exchange()
  }

  get problem(): string | undefined {
    return this.failure
  }

  /** Waits until Redis has heard the last corrections, or has failed. */
  get close(): Effect.Effect<void> {
    const heard = Effect.suspend(() => this.offset === undefined ? Effect.void : this.idle.await)
    return Effect.map(heard, () => this.sending?.interruptUnsafe())
  }

  take(cost: Cost, now: number): Shortage | undefined {
    if (this.known?.rules !== this.holder.rules) return undefined
    const { amount, shortage } = this.known
    const applies = shortage.quota === undefined || amountOf(cost, shortage.quota) >= amount
    return applies && now < shortage.soonest - EPSILON ? shortage : undefined
  }

  ask(questions: ReadonlyArray<Question>): void {
    const isFull = this.pending.length >= MAX_PENDING
    const detail = isFull ? `${MAX_PENDING} calls wait for its answer` : this.isBusy ? this.failure : undefined
    if (detail !== undefined) return refuse(questions, detail)
    for (const question of questions) this.pending.push(question)
    this.exchange()
  }

  pause(millis: number, now: number): void {
    const at = now + millis
    this.changes.pause(at)
    if (at > (this.known?.shortage.soonest ?? -Infinity)) this.remember(undefined, 0, at, now)
    this.exchange()
  }

  /** `takenAt` matters only for a refund. */
  correct({ id }: Quota, change: number, takenAt: number): void {
    this.changes.correct(id, change, takenAt)
    if (change < 0 && this.known?.shortage.quota?.id === id) this.known = undefined
    if (change < 0) this.holder.onRefund()
    if (!this.changes.isEmpty) this.exchange()
  }

  /** Has a call's window begin now. Both halves go in one request, so that nobody can take the turn between them. */
  postpone({ id }: Quota, takenAt: number): void {
    this.changes.correct(id, -1, takenAt)
    this.changes.correct(id, 1, takenAt)
    this.exchange()
  }

  /** A process that has just had a turn asks for the next a little late, or the nearest to Redis would get them all. */
  private shortOf(quota: Quota | undefined, cost: Cost, at: number, now: number): Shortage {
    if (quota === undefined) return this.remember(undefined, 0, at, now)
    const handicap = this.hasWon ? Math.min(quota.window * HANDICAP_SHARE, MAX_HANDICAP) : 0
    this.hasWon = false
    return this.remember(quota, amountOf(cost, quota), at + handicap, now)
  }

  private remember(quota: Quota | undefined, amount: number, at: number, now: number): Shortage {
    const soonest = quota?.name === undefined ? at : Math.min(at, now + POLL)
    this.known = { shortage: { _tag: "Shortage", quota, at, soonest }, amount, rules: this.holder.rules }
    return this.known.shortage
  }

  private exchange(): void {
    if (this.isBusy) return
    this.isBusy = true
    this.idle.closeUnsafe()
    const { clock, fiber, offset } = this
    const { quotas } = this.holder.rules
    const sentAt = nowOn(clock)
    const isProbe = offset === undefined
    const questions = isProbe ? [] : this.pending.splice(0, MAX_BATCH)
    const changes = isProbe ? new Changes() : this.changes
    if (!isProbe) this.changes = new Changes()
    const exchange: Exchange = { sentAt, quotas, changes, questions, isOverdue: false }
    const request = JSON.stringify({
      notAfter: isProbe ? 0 : sentAt + offset + STALE_AFTER,
      quotas,
      costs: questions.flatMap(({ cost }) => quotas.map((quota) => amountOf(cost, quota))),
      ...changes.encode(quotas, sentAt)
    })
    const sending = this.sending = startFiber(Context.empty(), this.send(request))
    let timer = this.timers.set(fiber, clock, sentAt + TIMEOUT, () => {
      // A second request would only queue up behind this one.
      timer = this.timers.set(fiber, clock, sentAt + GIVE_UP_AFTER, () => sending.interruptUnsafe())
      this.fail(exchange, `Redis did not answer in ${formatMillis(TIMEOUT)}`)
    })
    sending.addObserver((exit) => {
      timer?.cancel()
      this.finish(exchange, exit as Exit.Exit<ReadonlyArray<number>, string>)
    })
  }

  private finish(exchange: Exchange, exit: Exit.Exit<ReadonlyArray<number>, string>): void {
    if (exit._tag === "Success") this.receive(exchange, exit.value)
    else {
      this.changes.restore(exchange.changes, true)
      this.fail(
        exchange,
        Cause.hasInterruptsOnly(exit.cause) ? "Redis did not answer" : String(Cause.squash(exit.cause))
      )
    }
    this.isBusy = false
    if (this.failure === undefined && (this.pending.length > 0 || !this.changes.isEmpty)) this.exchange()
    else this.idle.openUnsafe()
  }

  private fail(exchange: Exchange, detail: string): void {
    const questions = [...exchange.isOverdue ? [] : exchange.questions, ...this.pending.splice(0)]
    exchange.isOverdue = true
    this.failure = detail
    this.offset = undefined
    this.idle.openUnsafe()
    refuse(questions, detail)
  }

  private receive(exchange: Exchange, [time, granted, short, millis, ...takenAt]: ReadonlyArray<number>): void {
    const { changes, isOverdue, questions, quotas, sentAt } = exchange
    const now = nowOn(this.clock)
    this.failure = undefined
    this.offset = time - now
    this.fastest = Math.min(this.fastest, now - sentAt)
    if (granted < 0) this.changes.restore(changes, false)
    if (isOverdue) {
      for (const { cost } of questions.slice(0, Math.max(0, granted))) {
        quotas.forEach((quota, index) => this.changes.correct(quota.id, -amountOf(cost, quota), takenAt[index]))
      }
      return
    }
    this.dropped = granted < 0 && questions.length > 0 ? this.dropped + 1 : 0
    if (this.dropped > 1) return this.fail(exchange, `Redis took ${formatMillis(now - sentAt)} to answer`)
    this.hasWon ||= granted > 0
    const unfit: Question | undefined = questions[granted]
    const shortage = unfit && this.shortOf(quotas[short], unfit.cost, now + millis, now)
    const receipt = new RedisReceipt(this, quotas, takenAt, sentAt + this.fastest)
    questions.forEach((one, index) => one.answer(index < granted ? receipt : index === granted ? shortage : undefined))
  }
}

const refuse = (questions: ReadonlyArray<Question>, detail: string): void => {
  for (const question of questions) question.answer({ _tag: "StoreDown", detail })
}
