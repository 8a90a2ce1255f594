import type * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import type * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import { List } from "../collections/List.ts"
import { annotate, type Reporter } from "../compartment/Reporter.ts"
import { beginWait, endWait, isOverdue, workTime } from "../kernel/Frame.ts"
import type { Outcome } from "../kernel/outcome.ts"
import { build } from "../kernel/rejection.ts"
import type { Running } from "../policies/bulkhead/bounded.ts"
import { nowOn } from "../runtime/clock.ts"
import { Timers } from "../runtime/Timers.ts"
import { Abandoned } from "./Abandoned.ts"
import type { Admission } from "./Admission.ts"
import { BulkheadError, type Reason } from "./BulkheadError.ts"
import { Capacity } from "./Capacity.ts"
import { block, findDeadlock, unblock, waitsBehind } from "./deadlock.ts"
import type { Permit } from "./Permit.ts"
import { Tally } from "./Tally.ts"
import { Waker } from "./Waker.ts"

/** Checked options, with durations in milliseconds. */
export interface GateOptions {
  readonly limit: number
  readonly queue?: { readonly size: number; readonly maxWait: number } | undefined
  readonly stuckAfter?: number | undefined
}

/**
 * Takes each permit through its life: arrival, wait, grant, start and release. Who goes next is up to the `Admission`.
 * Every method is synchronous, so no interruption can fall between two halves of a change.
 */
export class Gate {
  readonly reporter: Reporter
  readonly queueSize: number
  readonly capacity: Capacity
  readonly abandoned: Abandoned
  readonly tally: Tally = new Tally()
  readonly holders: List<Permit> = new List()
  /** The holders with a call inside that waits for a permit, here or elsewhere. */
  readonly blocked: Set<Permit> = new Set()
  /** Opens once the gate is closed and nothing runs. */
  readonly drained: Latch.Latch = Latch.makeUnsafe()
  admission: Admission
  algorithm: Running | undefined = undefined
  closed = false
  /** The time to drain is over. */
  halted = false
  private readonly maxWait: number
  private readonly waker = new Waker()
  private readonly waitTimers = new Timers<Permit>((permit) => {
    this.dismiss(permit, { ...this.full(), _tag: "WaitTimeout", maxWaitMillis: this.maxWait })
  })

  constructor(options: GateOptions, reporter: Reporter, admission: (gate: Gate) => Admission) {
    this.reporter = reporter
    this.maxWait = options.queue?.maxWait || Infinity
    this.queueSize = options.queue?.maxWait ? options.queue.size : 0
    this.capacity = new Capacity(options.limit)
    this.abandoned = new Abandoned(options.stuckAfter ?? 60_000, reporter)
    this.admission = admission(this)
  }

  /** Leaves the permit granted, waiting, or ended with a refusal. */
  arrive(permit: Permit): void {
    if (this.closed) return this.refuse(permit, { _tag: "Closed" })
    if (isOverdue(permit.enclosing)) return this.refuse(permit, { _tag: "DeadlinePassed" })
    this.admission.arrive(permit)
    if (permit.state === "arriving") this.beginWait(permit)
    this.wake()
  }

  /** The admission has taken the permit's weight from `capacity`. */
  grant(permit: Permit): void {
    if (permit.state === "waiting") this.endWait(permit)
    permit.state = "granted"
    this.holders.push(permit)
  }

  refuse(permit: Permit, reason: Reason, retryAfter?: Duration.Duration): void {
    if (permit.state === "waiting") this.endWait(permit)
    permit.state = "ended"
    permit.refusal = build(BulkheadError, "BulkheadError", this.reporter.name, reason, retryAfter)
    // A hedge that finds no free permit is simply not sent: no caller was turned away.
    if (permit.isImpatient) return
    this.tally.rejections[reason._tag]++
    this.reporter.rejected(permit.caller, permit.refusal)
  }

  /** Counts a granted permit as started, unless the gate or the deadline has overtaken it while it waited. */
  start(permit: Permit, now: number, waited: boolean): void {
    if (waited) {
      if (this.halted || isOverdue(permit.enclosing)) {
        this.release(permit, now)
        return this.refuse(permit, { _tag: this.halted ? "Closed" : "DeadlinePassed" })
      }
      permit.waited = now - permit.since
      annotate(permit.caller, "bulkhead.wait_ms", permit.waited)
    }
    permit.state = "running"
    permit.since = now
    permit.load = this.capacity.held
    this.tally.admitted++
    this.tally.waits.record(permit.waited)
    this.tally.markSaturation(this.capacity.free <= 0, permit.clock, now)
  }

  /** The caller was interrupted before its work started. */
  withdraw(permit: Permit): void {
    if (permit.state === "granted") permit.release()
    else if (permit.state === "waiting") this.dismiss(permit)
  }

  /** The call has its outcome, although its work may go on. */
  settle(permit: Permit, outcome: Outcome, now: number, exit?: Exit.Exit<unknown, unknown>): void {
    this.tally.outcomes[outcome]++
    if (this.algorithm === undefined || outcome === "interrupted" || outcome === "refusedInside") return
    const { limit } = this.capacity
    const latency = workTime(permit.frame!, permit.since, now)
    const waited = now - permit.since - latency
    const { weight } = permit.claim
    const wallClock = permit.clock.currentTimeMillisUnsafe()
    const { idleReserved = 0 } = this.admission
    const inFlight = permit.load
    const sample = { now, wallClock, latency, waited, outcome, weight, limit, inFlight, idleReserved }
    const next = this.algorithm(sample, exit)
    if (next !== limit) this.resize(next, permit.clock)
  }

  release(permit: Permit, now: number): void {
    if (permit.state !== "granted") this.tally.calls.record(now - permit.since)
    if (permit.state === "abandoned" || permit.state === "stuck") this.abandoned.remove(permit)
    permit.state = "ended"
    this.holders.remove(permit)
    if (this.blocked.size > 0) this.blocked.delete(permit)
    this.capacity.giveBack(permit.claim.weight)
    this.admission.release(permit)
    this.admission.advance()
    this.capacity.returnUnclaimed()
    this.tally.markSaturation(this.capacity.free <= 0, permit.clock, now)
    this.wake()
    if (this.closed && this.capacity.held === 0) this.drained.openUnsafe()
  }

  resize(limit: number, clock: Clock.Clock): void {
    this.capacity.resize(limit)
    this.admission.advance()
    this.tally.markSaturation(this.capacity.free <= 0, clock, nowOn(clock))
    this.wake()
  }

  /** Refuses every waiter, and every call from now on. */
  close(): void {
    this.closed = true
    for (let permit = this.admission.anyWaiter(); permit !== undefined; permit = this.admission.anyWaiter()) {
      this.admission.leave(permit)
      this.refuse(permit, { _tag: "Closed" })
    }
    this.wake()
    if (this.capacity.held === 0) this.drained.openUnsafe()
  }

  /** Resumes the waiters that were granted or refused. User code runs from here. */
  wake(): void {
    this.waker.run(this.admission.queued > 0)
  }

  full(): Extract<Reason, { readonly _tag: "Full" }> {
    return {
      _tag: "Full",
      limit: this.capacity.limit,
      active: this.capacity.held,
      abandoned: this.abandoned.permits,
      queued: this.admission.queued,
      queueSize: this.queueSize
    }
  }

  private beginWait(permit: Permit): void {
    permit.state = "waiting"
    permit.since = nowOn(permit.clock)
    permit.timer = this.waitTimers.set(permit.caller, permit.clock, permit.since + this.maxWait, permit)
    beginWait(permit.enclosing, permit.since)
    const newlyBlocked = block(permit)
    if (permit.blocks === undefined || this.blocked.size === 0) return
    const bulkheads = findDeadlock(permit)
    if (bulkheads !== undefined) return this.dismiss(permit, { _tag: "Deadlock", bulkheads })
    // A cycle that only the order of a queue keeps up is broken there, by letting its waiter go first.
    for (const gate of newlyBlocked ? new Set([...waitsBehind(this)].map((wait) => wait.gate)) : [this]) {
      gate.admission.advance()
      gate.wake()
    }
  }

  private endWait(permit: Permit): void {
    permit.timer?.cancel()
    permit.timer = undefined
    this.waker.add(permit)
    if (permit.enclosing !== undefined) endWait(permit.enclosing, nowOn(permit.clock))
    if (permit.blocks !== undefined) unblock(permit)
  }

  /** Takes a waiter out of the queue, with a refusal if its caller is still there. */
  private dismiss(permit: Permit, reason?: Reason): void {
    this.admission.leave(permit)
    if (reason !== undefined) this.refuse(permit, reason)
    else {
      permit.resume = undefined
      this.endWait(permit)
      permit.state = "ended"
    }
    this.admission.advance()
    this.wake()
  }
}
