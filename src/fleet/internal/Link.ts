import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { type AnyFiber, clockOf, formatMillis, nowOn } from "../../internal/runtime/clock.ts"
import { type Timer, Timers } from "../../internal/runtime/Timers.ts"
import { type Answer, PLACE_MILLIS, type Receipt, type Report, type Store } from "./protocol.ts"

/** A lease is trusted for this part of its length. The rest is for the work to stop, and for clocks that drift. */
const TRUSTED = 0.8

/** Renewals in one lease. With the time limit below, one that hangs is given up while the lease is still trusted. */
const RENEWALS = 4

/** A frozen Redis never answers. A lease under two seconds shortens this to half its length. */
const TIME_LIMIT = 1000

/** The time limit runs in steps, so that a blocked event loop uses up one step and the store is not blamed for it. */
const STEPS = 4

/** How often to report while calls wait or the store is not up. It keeps a place in line, and finds expired leases. */
const POLL = PLACE_MILLIS / 4

/** How long a link polls for the other processes to raise their limits too, once its own has passed the fleet's. */
const SETTLING = 3000

export type Standing = Pick<Report, "held" | "ask" | "patience" | "leaving">

/** The bulkhead that a link reports for. */
export interface Instance {
  /** Whether it has changed since its last report. */
  hasNews(): boolean
  standing(): Standing
  answered(standing: Standing, answer: Answer): void
  failed(detail: string): void
  /** The lease can no longer be trusted. */
  lapsed(detail: string): void
}

export interface Identity extends Pick<Report, "name" | "instance" | "limit" | "lease"> {}

type Task = () => void

/** Talks to the store for one instance. One report is in flight at a time, and speaks for every call since the last. */
export class Link {
  /** Reports made so far. */
  sequence = 0
  /** Why the last report failed, if it did. */
  trouble: string | undefined = undefined
  /** Open when there is nothing to wait for: the store is up to date, or down. */
  readonly quiet: Latch.Latch = Latch.makeUnsafe(true)
  private readonly store: Store
  /** As of the latest report, which is what its answer is about. */
  private identity: Identity
  private wanted: Identity
  private readonly instance: Instance
  private readonly owner: AnyFiber
  private readonly clock: Clock.Clock
  private readonly fork: (effect: Effect.Effect<unknown, unknown>) => AnyFiber
  private readonly timers = new Timers<Task>((task) => task())
  private last: Receipt = { sequence: 0, expiresAt: 0, token: 0, longestLease: 0 }
  /** When the report that `last` answers was sent. */
  private lastSentAt = 0
  private lastLease = 0
  private lastLimit = 0
  private lastTriedAt = 0
  private settlesAt = -Infinity
  /** Counted from when the report was sent, on this process's monotonic clock: the store starts the lease later. */
  private trustedUntil = Infinity
  private busy = false
  private due = false
  private stopped = false
  private nextReport: Timer<Task> | undefined = undefined
  private lapse: Timer<Task> | undefined = undefined

  /** `owner` is the fiber that makes the bulkhead. The link keeps its clock and services. */
  constructor(store: Store, identity: Identity, instance: Instance, owner: AnyFiber) {
    this.store = store
    this.identity = identity
    this.wanted = identity
    this.instance = instance
    this.owner = owner
    this.clock = clockOf(owner)
    this.fork = Effect.runForkWith(owner.context)
  }

  get now(): number {
    return nowOn(this.clock)
  }

  /** Reports if there is news. A store that is down is left to the next poll. */
  nudge(): void {
    if (!this.busy && this.trouble === undefined && this.instance.hasNews()) this.report()
  }

  /** Reports, news or not. */
  report(): void {
    this.due = true
    if (this.busy) return
    this.busy = true
    if (this.trouble === undefined) this.quiet.closeUnsafe()
    // After a turn of the scheduler, so that a release and the acquire that follows it share one report.
    this.fork(Effect.map(Effect.yieldNow, () => this.send()))
  }

  /** Reports these from now on. */
  change({ lease, limit }: Pick<Identity, "lease" | "limit">): void {
    this.wanted = { ...this.wanted, lease, limit }
    this.settlesAt = this.now + SETTLING
    if (!this.stopped) this.report()
  }

  /** Ends renewals, whose timers would keep the process alive. */
  stop(): void {
    this.stopped = true
    this.nextReport?.cancel()
    this.lapse?.cancel()
  }

  private at(time: number, task: Task): Timer<Task> | undefined {
    return this.timers.set(this.owner, this.clock, time, task)
  }

  private send(): void {
    this.due = false
    this.nextReport?.cancel()
    const sentAt = this.now
    // A process that slept through its lease joins as a new one. The store would take its absence for an outage.
    if (sentAt - this.lastTriedAt > this.identity.lease && this.last.expiresAt !== Infinity) {
      this.last = { ...this.last, sequence: 0 }
    }
    this.lastTriedAt = sentAt
    this.identity = this.wanted
    const { lease } = this.identity
    // The store may take a shorter lease, and its answer still be lost.
    if (lease < this.lastLease && sentAt + lease * TRUSTED < this.trustedUntil) {
      this.trust(sentAt + lease * TRUSTED, true)
    }
    const standing = this.instance.standing()
    // The store works out when it last answered from the lease in this report.
    const sinceLast = Math.ceil(sentAt - this.lastSentAt) + lease - (this.lastLease || lease)
    const report = { ...this.identity, ...standing, sequence: ++this.sequence, last: this.last, sinceLast }
    const exchange = this.fork(Effect.suspend(() => this.store.exchange(report)))
    const timeLimit = Math.min(TIME_LIMIT, lease / 2)
    let timer: Timer<Task> | undefined
    const forget = exchange.addObserver((exit) => {
      timer?.cancel()
      if (exit._tag === "Success") this.receive(standing, exit.value as Answer, sentAt)
      else this.fail(String(Cause.squash(exit.cause)))
    })
    const wait = (steps: number): void => {
      if (steps > 0) timer = this.at(this.now + timeLimit / STEPS, () => wait(steps - 1))
      else {
        forget()
        exchange.interruptUnsafe()
        this.fail(`no answer in ${formatMillis(timeLimit)}`)
      }
    }
    if (exchange.pollUnsafe() === undefined) wait(STEPS)
  }

  private receive(standing: Standing, answer: Answer, sentAt: number): void {
    const { lease, limit } = this.identity
    this.last = answer
    this.lastSentAt = sentAt
    this.lastLease = lease
    if (answer.limit < this.lastLimit) this.settlesAt = sentAt + SETTLING
    this.lastLimit = answer.limit
    // The process was paused, and what the answer grants may belong to another by now.
    if (this.now >= sentAt + lease * TRUSTED) return this.fail("the answer came too late to trust")
    this.checkLease()
    this.trouble = undefined
    this.trust(sentAt + lease * TRUSTED, standing.held + answer.granted > 0)
    this.instance.answered(standing, answer)
    const waits = (standing.ask > answer.granted && standing.patience > 0) || answer.recovering > 0 ||
      (answer.limit < limit && sentAt < this.settlesAt)
    const rests = standing.leaving ||
      (answer.expiresAt === Infinity && answer.limit === limit && answer.recovering === 0)
    this.rest(rests ? Infinity : sentAt + Math.min(lease / RENEWALS, waits ? POLL : Infinity))
  }

  private trust(until: number, holdsPermits: boolean): void {
    this.trustedUntil = until
    this.lapse?.cancel()
    if (holdsPermits && !this.stopped) this.lapse = this.at(until, () => this.instance.lapsed(this.lapseDetail))
  }

  private fail(detail: string): void {
    this.trouble = detail
    this.due = false
    this.checkLease()
    this.instance.failed(detail)
    this.rest(this.now + Math.min(this.identity.lease / RENEWALS, POLL))
  }

  /** After a pause, an answer can be read before the timer fires. */
  private checkLease(): void {
    if (this.now >= this.trustedUntil) this.instance.lapsed(this.lapseDetail)
  }

  private get lapseDetail(): string {
    return this.trouble ?? "the process was paused, or its store was slow"
  }

  /** Ends this exchange, and has the next begin at once if there is news, or else at `until`. */
  private rest(until: number): void {
    this.busy = false
    if (this.trouble === undefined && (this.due || this.instance.hasNews())) return this.report()
    if (!this.stopped) this.nextReport = this.at(until, () => this.report())
    this.quiet.openUnsafe()
  }
}
