import type * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Latch from "effect/Latch"
import { List } from "../collections/List.ts"
import { annotate, type Reporter } from "../compartment/Reporter.ts"
import { type Claim, PLAIN } from "../kernel/Claim.ts"
import { isOverdue, wasCutOff } from "../kernel/deadline.ts"
import type { Drainable, Owner } from "../kernel/drain.ts"
import { type Frame, frameOf, isInside } from "../kernel/Frame.ts"
import type { Guarding } from "../kernel/GuardRunner.ts"
import { Holders } from "../kernel/Holders.ts"
import { Leftovers } from "../kernel/Leftovers.ts"
import { errorOf, type Outcome } from "../kernel/outcome.ts"
import { Refusals } from "../kernel/Refusals.ts"
import { type Decision, refusal } from "../kernel/Ticket.ts"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import type { AnyExit } from "../runtime/fibers.ts"
import { Timers } from "../runtime/Timers.ts"
import type { Admission } from "./Admission.ts"
import { bulkheadRejection, type Reason } from "./BulkheadError.ts"
import { Capacity } from "./Capacity.ts"
import { Counters } from "./Counters.ts"
import { Deadlocks } from "./Deadlocks.ts"
import { Permit } from "./Permit.ts"
import type { Places } from "./Places.ts"
import { type QueueOptions, WaitingRoom } from "./WaitingRoom.ts"
import { Waker } from "./Waker.ts"

/** The options that can change while a gate runs, checked, with durations in milliseconds. */
export interface GateSettings {
  readonly queue?: QueueOptions | undefined
  readonly stuckAfter?: number | undefined
  readonly drain?: number | undefined
}

/** Lets a limit make room for a call that weighs more than one permit. Both methods return the limit from now on. */
export interface Lender {
  /** The call has found too little room. */
  lend(permit: Permit): number
  /** The call has gone, whether or not it ran or borrowed. */
  repay(permit: Permit): number
}

export interface GateOptions extends GateSettings {
  readonly limit: number
  readonly admission: (gate: Gate) => Admission
  /** Gives the admission for calls with a key, partition, weight or priority. Without it those are ignored. */
  readonly share?: (gate: Gate) => Admission
  readonly lender?: Lender
  /** Called as soon as a call has its outcome, although its work may go on. */
  readonly onOutcome?: (permit: Permit, outcome: Outcome, exit: AnyExit | undefined, now: number) => void
}

/**
 * The guard behind every bulkhead. It grants and releases permits, and its `Admission` chooses who gets the next.
 *
 *     open ── close() ──▶ closed: no new calls or waiters ── halt() ──▶ halted: running work is interrupted
 */
export class Gate implements Guarding<Reason>, Drainable {
  readonly name: string
  readonly reporter: Reporter
  readonly refusals: Refusals<Reason>
  readonly capacity: Capacity
  readonly room: WaitingRoom = new WaitingRoom()
  readonly places: Places = this.room.places
  readonly leftovers: Leftovers
  readonly counters: Counters = new Counters()
  readonly deadlocks: Deadlocks = new Deadlocks(this)
  readonly drained: Latch.Latch = Latch.makeUnsafe()
  readonly givesPermits = true
  private readonly options: GateOptions
  private readonly granted = new List<Permit>()
  private readonly waker = new Waker()
  private readonly waitTimers = new Timers<Permit>((permit) => {
    this.dismiss(permit, { ...this.full(), _tag: "WaitTimeout", maxWaitMillis: permit.maxWait })
  })
  private settings: GateSettings
  private current: Admission
  private state: "open" | "closed" | "halted" = "open"
  private owner: Owner | undefined = undefined
  private lastReleaseAt = -Infinity

  constructor(options: GateOptions, reporter: Reporter) {
    this.name = reporter.name
    this.reporter = reporter
    this.options = options
    this.refusals = new Refusals(bulkheadRejection, reporter)
    this.settings = options
    this.room.update(options.queue)
    this.capacity = new Capacity(options.limit)
    this.leftovers = new Leftovers("Bulkhead", () => this.settings.stuckAfter, reporter)
    this.current = options.admission(this)
  }

  get admission(): Admission {
    return this.current
  }

  get drainMillis(): number | undefined {
    return this.settings.drain
  }

  get isClosed(): boolean {
    return this.state !== "open"
  }

  get holding(): Array<Permit> {
    return this.granted.toArray()
  }

  get holders(): Holders {
    return new Holders(this.granted.first, this.counters.calls, this.leftovers)
  }

  /** For how long a call has waited beyond `stuckAfter`, in all of which time no permit has come back. */
  get stalledFor(): number | undefined {
    const waiter = this.current.anyWaiter()
    if (waiter?.waitingSince === undefined || this.capacity.held === 0) return undefined
    const millis = nowOn(waiter.clock) - Math.max(waiter.waitingSince, this.lastReleaseAt) - this.leftovers.stuckAfter
    return millis >= 0 ? millis : undefined
  }

  decide(caller: AnyFiber, enclosing: Frame | undefined, claim: Claim): Decision<Reason> {
    if (this.state !== "open" || this.owner?.accepts(enclosing) === false) return refusal({ _tag: "Closed" })
    if (isOverdue(enclosing, caller)) return refusal({ _tag: "DeadlinePassed" })
    const { share } = this.options
    if (share === undefined) claim = PLAIN
    else if (claim !== PLAIN) this.current = share(this)
    const permit = new Permit(this, claim, caller, enclosing)
    this.room.arrived(permit)
    if (claim.weight > 1 && this.lacksRoomFor(claim.weight)) this.tellLender("lend", permit)
    this.current.arrive(permit)
    const decision = permit.state === "arriving" ? this.beginWait(permit) : this.conclude(permit)
    this.wake()
    return decision
  }

  /** The admission must already have taken the permit's weight from `capacity`. */
  grant(permit: Permit): void {
    this.record(permit, "granted")
    this.granted.push(permit)
  }

  refuse(permit: Permit, reason: Reason, retryAfter?: Duration.Duration): void {
    const isShed = reason._tag === "Full" && this.room.isShortened
    this.record(permit, refusal(isShed ? { _tag: "Backlog", queued: reason.queued } : reason, retryAfter))
  }

  /** Takes a waiter out of the queue, with a refusal if its caller is still there. */
  dismiss(permit: Permit, reason?: Reason): void {
    this.current.leave(permit)
    this.record(permit, reason === undefined ? "left" : refusal(reason))
    this.advance()
  }

  settle(permit: Permit, outcome: Outcome, exit: AnyExit | undefined, now: number): void {
    if (outcome === "interrupted") {
      // A deadline counts as a timeout only if the call ran for longer than it queued, or the queue is to blame.
      if (wasCutOff(permit.frame) && now - permit.admittedAt > permit.waited) outcome = "timedOut"
      else if (this.state === "halted") permit.frame!.attempt?.markDrained()
    }
    this.counters.outcomes[outcome]++
    // A dependency notes the errors that its callers see, and knows which of them are answers.
    if (this.owner === undefined && exit?._tag === "Failure" && (outcome === "failed" || outcome === "timedOut")) {
      this.reporter.noteFailure(errorOf(exit.cause), permit.caller)
    }
    this.options.onOutcome?.(permit, outcome, exit, now)
  }

  release(permit: Permit, ran: boolean, now: number): void {
    if (ran) {
      this.counters.calls.record(now - permit.admittedAt)
      this.room.departed(now - permit.admittedAt)
    }
    this.lastReleaseAt = now
    this.granted.remove(permit)
    this.deadlocks.forgetHolder(permit)
    this.capacity.giveBack(permit.claim.weight)
    this.tellLender("repay", permit)
    this.current.release?.(permit)
    this.current.advance()
    this.capacity.returnSpare(1)
    this.counters.markSaturation(this.capacity.free <= 0, permit.clock, now)
    this.wake()
    if (this.state !== "open" && this.capacity.held === 0) this.drained.openUnsafe()
  }

  resize(limit: number, clock: Clock.Clock): void {
    this.capacity.resize(limit)
    this.current.advance()
    this.counters.markSaturation(this.capacity.free <= 0, clock, nowOn(clock))
    this.wake()
  }

  /**
   * Takes new settings, and an admission that has taken over the calls of the present one. Nobody is woken before the
   * next `resize` or `advance`, so that no caller runs under half of a change.
   */
  update(settings: GateSettings, admission: Admission = this.current): void {
    this.settings = settings
    this.current = admission
    this.room.update(settings.queue)
  }

  advance(): void {
    this.current.advance()
    this.wake()
  }

  /** Resumes the waiters that were granted or refused. Their code runs inside this call, so it comes after every change of state. */
  wake(): void {
    this.waker.run(this.current.queued > 0)
  }

  belongTo(owner: Owner): void {
    this.owner = owner
  }

  close(): boolean {
    if (this.state === "open") this.state = "closed"
    for (let permit = this.current.anyWaiter(); permit !== undefined; permit = this.current.anyWaiter()) {
      this.current.leave(permit)
      this.refuse(permit, { _tag: "Closed" })
    }
    this.wake()
    return this.state === "closed" && this.capacity.held > 0
  }

  halt(drainer: AnyFiber): void {
    this.state = "halted"
    this.close()
    this.leftovers.stop()
    for (const { frame } of this.holding) {
      if (frame !== undefined && !isInside(frameOf(drainer), frame)) frame.interrupt()
    }
  }

  full(): Extract<Reason, { readonly _tag: "Full" }> {
    return {
      _tag: "Full",
      limit: this.capacity.limit,
      active: this.capacity.held + (this.current.heldElsewhere ?? 0),
      abandoned: this.leftovers.abandoned,
      queued: this.current.queued,
      queueSize: this.places.size
    }
  }

  private lacksRoomFor(weight: number): boolean {
    return this.current.queued > 0 || weight > this.capacity.free - (this.current.idleReserved ?? 0)
  }

  private tellLender(event: keyof Lender, permit: Permit): void {
    const limit = permit.claim.weight > 1 ? this.options.lender?.[event](permit) : undefined
    if (limit !== undefined && limit !== this.capacity.limit) this.capacity.resize(limit)
  }

  private beginWait(permit: Permit): Decision<Reason> {
    const tooLate = this.room.tooLate(permit, this.current.placeOf?.(permit) ?? this.current.queued)
    if (tooLate !== undefined) {
      this.dismiss(permit, tooLate)
      return permit.refusal!
    }
    // The limit may fall while the call waits.
    this.tellLender("lend", permit)
    const now = nowOn(permit.clock)
    const timer = this.waitTimers.set(permit.caller, permit.clock, now + this.room.maxWait, permit, now)
    const waiting = permit.wait(now, timer)
    this.deadlocks.addWaiter(permit, now)
    return waiting
  }

  /** By the time that a granted caller wakes, the gate may have halted, or the caller's deadline come too near. */
  private reasonNotToStart(permit: Permit): Reason | undefined {
    if (this.state === "halted") return { _tag: "Closed" }
    if (isOverdue(permit.enclosing, permit.caller)) return { _tag: "DeadlinePassed" }
    // With nobody to take its place, a call may as well try.
    return this.current.queued > 0 ? this.room.tooLate(permit, 0) : undefined
  }

  afterWait(permit: Permit): Decision<Reason> {
    const reason = permit.state === "granted" ? this.reasonNotToStart(permit) : undefined
    if (reason !== undefined) {
      permit.release(undefined)
      return refusal(reason)
    }
    const decision = this.conclude(permit)
    if (decision === permit) annotate(permit.caller, "bulkhead.wait_ms", permit.waited)
    return decision
  }

  private conclude(permit: Permit): Decision<Reason> {
    if (permit.refusal !== undefined) return permit.refusal
    const now = nowOn(permit.clock)
    permit.start(now)
    this.counters.countStart(permit.waited)
    this.counters.markSaturation(this.capacity.free <= 0, permit.clock, now)
    return permit
  }

  /** The caller was interrupted before its work started. */
  withdraw(permit: Permit): void {
    if (permit.state === "granted") permit.release(undefined)
    else if (permit.state === "waiting") this.dismiss(permit)
  }

  private record(permit: Permit, result: Parameters<Permit["answer"]>[0]): void {
    if (permit.state === "waiting") this.deadlocks.removeWaiter(permit)
    if (result !== "granted") this.tellLender("repay", permit)
    if (permit.answer(result)) this.waker.add(permit)
  }
}
