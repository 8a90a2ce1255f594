import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Reporter } from "../compartment/Reporter.ts"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import type { AnyEffect, AnyExit } from "../runtime/fibers.ts"
import * as Fibers from "../runtime/fibers.ts"
import { waitFromHere } from "../runtime/handlers.ts"
import type { Timer } from "../runtime/Timers.ts"
import { CurrentFrame, Frame, type Overrides } from "./Frame.ts"
import { Hold, whileStopping } from "./Hold.ts"
import { reportLate } from "./late.ts"
import { type Outcome, outcomeOf } from "./outcome.ts"
import { PendingPromise, PromiseWork } from "./PromiseWork.ts"
import { enter, type Stage, staged } from "./Step.ts"
import type { Ticket } from "./Ticket.ts"
import { withdrawWith } from "./withdrawal.ts"

/** How long a call may run, and what to do when that time is up. */
export interface Limit {
  readonly millis: number
  /** The caller does not wait for the interrupted work to end. */
  readonly abandon: boolean
  /** In a Stream, the time is for each element and not for the whole. */
  readonly perElement: boolean
  readonly shared: {
    readonly reporter: Reporter
    countCall(): void
    /** Sets a timer that runs `call.expire` at the call's deadline. */
    watch(call: Call, now: number): Timer<Call> | undefined
  }
}

/**
 * Work that runs apart from its caller, so that it can be interrupted, and be seen to have really ended. It may hold a
 * ticket, have a time limit, both or neither.
 *
 *     running ── interrupt() or expire() ──▶ stopping ── still not ended ──▶ hung
 *        └────────────────────────────────────┴───────────────────────────────┴── finish() ──▶ ended
 */
export class Call extends Frame implements Stage {
  private readonly ticket: Ticket | undefined
  readonly limit: Limit | undefined
  private callerContext: Context.Context<never>
  private worker: AnyFiber | undefined = undefined
  private promise: PendingPromise | undefined = undefined
  private started = false
  /** The caller cannot be interrupted, so only the time limit may stop the work. */
  private shielded = false
  private outcome: Outcome | undefined = undefined
  private endsAt = Infinity
  private timer: Timer<Call> | undefined = undefined
  private stop: Stop | undefined = undefined
  private reprieve: Reprieve | undefined = undefined
  /** What the caller gets. It is set when the work ends, or earlier if the work is left behind. */
  private exit: AnyExit | undefined = undefined
  private listener: ((exit: AnyExit) => void) | undefined = undefined

  constructor(enclosing: Frame | undefined, caller: AnyFiber, ticket?: Ticket, limit?: Limit, own?: Overrides) {
    super(enclosing, caller, ticket, own)
    this.ticket = ticket
    this.limit = limit
    this.callerContext = caller.context
    ticket?.attach?.(this)
    limit?.shared.countCall()
    if (this.isStep) this.attempt?.stepStarted(false)
  }

  override get fiber(): AnyFiber | undefined {
    return this.worker
  }

  override get isInterrupted(): boolean {
    return this.stop !== undefined
  }

  protected override get wasCutShort(): boolean {
    return this.outcome === "timedOut" || this.outcome === "interrupted"
  }

  override get overran(): boolean {
    return this.stop?.overran === true
  }

  override get deadline(): number {
    return this.endsAt
  }

  override get lateReporter(): Reporter | undefined {
    return this.limit?.shared.reporter
  }

  /** Whether it is a protected call, which the enclosing attempt hears of. */
  private get isStep(): boolean {
    return this.ticket !== undefined || this.limit !== undefined
  }

  /** Starts the work at once. Call it from the caller's fiber, whose AsyncLocalStorage the work inherits. */
  start(work: AnyEffect, now: number, uninterruptible = false): void {
    if (this.attempt !== undefined) this.attempt.startedAt ??= now
    if (this.limit !== undefined) this.endsAt = now + this.limit.millis
    if (work instanceof PromiseWork && !uninterruptible) {
      this.worker = this.caller
      this.promise = new PendingPromise(work, this.caller, this, this)
    } else {
      const context = CurrentFrame.add(this.caller, this)
      Fibers.whenEnded(Fibers.startFiber(context, staged(this, work), uninterruptible), this)
    }
    this.started = true
    if (!this.isRunning) return
    if (this.stop !== undefined) this.interruptWork(this.stop)
    else if (this.endsAt !== Infinity) this.timer ??= this.limit!.shared.watch(this, now)
  }

  /** The first step of the work's fiber, which has to be known before that fiber forks any other. */
  enter(work: AnyEffect, fiber: AnyFiber): AnyEffect {
    this.worker = fiber
    return enter(work, fiber, this)
  }

  /** Starts the work and waits for it, as the last act of a step. However that wait ends, the caller must then `leave`. */
  run(work: AnyEffect, now: number, masked: boolean): AnyEffect {
    this.shielded = masked && this.limit !== undefined
    this.start(work, now, masked && !this.shielded)
    if (this.exit !== undefined) return this.exit
    if (!masked || this.shielded) return waitFromHere(this.caller, this.result())
    // The work may have interruptible parts of its own, so an interruption is passed on, but its result still counts.
    return Effect.flatMap(Effect.exit(Effect.interruptible(this.result())), () => {
      if (this.isRunning) this.worker!.interruptUnsafe(this.caller.id)
      return this.result()
    })
  }

  /** Waits for what the caller gets. There is one listener at a time. */
  result(): AnyEffect {
    return Effect.callback<unknown, unknown>((resume) => this.listen(resume))
  }

  listen(listener: (exit: AnyExit) => void): void {
    if (this.exit === undefined) this.listener = listener
    else listener(this.exit)
  }

  /** Interrupts the work, and waits for it unless it may be left behind. */
  leave(): Effect.Effect<void> | undefined {
    return this.exit === undefined ? this.leaveEarly() : undefined
  }

  override interrupt(answer?: AnyExit): void {
    if (!this.shielded || answer !== undefined) this.beginStop(answer, false)
  }

  /** The time limit has passed. */
  expire(answer: AnyExit): void {
    const { endsAt, reprieve } = this
    if (reprieve === undefined || this.stop !== undefined) return this.beginStop(answer, true)
    this.settle("timedOut")
    Call.settleAround(this)
    const hung = new Hold(this, "hung")
    // As in a finalizer, what is left of the step has no deadline.
    this.endsAt = Infinity
    reprieve.onEnd = () => {
      this.endsAt = endsAt
      hung.release()
      // The work has until it next waits to return. A Stream that gives an element meanwhile has a new deadline.
      Fibers.schedule(this.caller, () => this.endsAt === endsAt && this.beginStop(answer, true))
    }
  }

  /**
   * For a step that the caller would have to wait for anyway, as it cannot be interrupted. A time limit that passes
   * before the returned function is called counts as a timeout, but does not take away the step's result.
   */
  finishStepFirst(): () => void {
    // A step inside another is covered by that one.
    if (this.reprieve !== undefined) return () => {}
    const reprieve: Reprieve = this.reprieve = {}
    return () => {
      this.reprieve = undefined
      reprieve.onEnd?.()
    }
  }

  override onElement(isFirst: boolean): void {
    super.onElement(isFirst)
    if (this.limit?.perElement !== true) return
    this.timer?.cancel()
    this.endsAt = Infinity
  }

  override onDemand(): void {
    if (this.limit?.perElement !== true || !this.isRunning || this.stop !== undefined) return
    const now = nowOn(this.clock)
    this.endsAt = now + this.limit.millis
    this.timer = this.limit.shared.watch(this, now)
  }

  finish(exit: AnyExit): void {
    const { stop, worker } = this
    this.timer?.cancel()
    const now = this.ticket === undefined ? undefined : nowOn(this.clock)
    if (stop === undefined) this.settle(outcomeOf(exit), exit, now)
    else if (isLate(stop, exit)) reportLate(this, this.callerContext, exit)
    this.end(now)
    for (const hold of stop?.holds ?? []) hold.release()
    this.worker = this.promise = this.timer = undefined
    // A background fiber keeps this frame, which must not keep the frames before it.
    this.callerContext = Context.empty()
    if (this.exit === undefined) this.answer(exit, worker)
  }

  private leaveEarly(): Effect.Effect<void> | undefined {
    const { caller, worker } = this
    this.interrupt()
    if (this.exit !== undefined) return withdrawWith(worker, caller)
    return Effect.map(Effect.exit(this.result()), () => withdrawWith(worker, caller)) as Effect.Effect<void>
  }

  private settle(outcome: Outcome, exit?: AnyExit, now?: number): void {
    if (this.outcome !== undefined) return
    this.outcome = outcome
    this.ticket?.settle?.(outcome, exit, this, now)
  }

  private beginStop(answer: AnyExit | undefined, timedOut: boolean): void {
    if (!this.isRunning || this.stop !== undefined) return
    this.stop = { answer, timedOut, overran: timedOut && !this.isWaiting, reportsLate: false, ranOn: false, holds: [] }
    this.timer?.cancel()
    this.settle(timedOut ? "timedOut" : "interrupted")
    if (this.started) this.interruptWork(this.stop)
  }

  private interruptWork(stop: Stop): void {
    if (this.promise !== undefined) {
      this.promise.abandon()
      return this.finish(Exit.interrupt(this.caller.id))
    }
    whileStopping(this, () => Fibers.isolated((id) => this.worker!.interruptUnsafe(id), this.caller.id))
    if (!this.isRunning) return
    // Work that hangs inside another call is reported by that call.
    stop.reportsLate = !this.isHung
    Fibers.schedule(this.worker!, () => stop.ranOn = true)
    if (this.limit?.abandon === true) {
      stop.holds.push(new Hold(this, "hung", 1), new Hold(this.holder, "abandoned"))
      return this.answer(Exit.interrupt(this.caller.id))
    }
    stop.holds.push(new Hold(this, "hung"))
    if (stop.timedOut) Call.settleAround(this)
  }

  /** The permits around hung work would hear of its timeout only when it ends, which may be never. */
  private static settleAround(inner: Frame): void {
    for (; inner.holder?.fiber === inner.caller; inner = inner.holder) {
      if (inner.holder instanceof Call) inner.holder.settle("timedOut")
    }
  }

  private answer(exit: AnyExit, worker?: AnyFiber): void {
    const { listener } = this
    this.exit = this.stop?.answer ?? exit
    this.listener = undefined
    if (this.isStep) this.attempt?.stepEnded(false, this.exit, worker)
    if (listener !== undefined) Fibers.isolated(listener, this.exit)
  }
}

interface Reprieve {
  /** Set if the time limit has passed meanwhile. */
  onEnd?: () => void
}

/** What a call has to remember once it has been asked to stop. */
interface Stop {
  /** What the caller gets in place of the interruption. */
  readonly answer: AnyExit | undefined
  readonly timedOut: boolean
  readonly overran: boolean
  readonly holds: Array<Hold>
  reportsLate: boolean
  /** The work has outlasted the turn of the event loop in which it was interrupted. */
  ranOn: boolean
}

/** Work that is itself further up the stack when it is interrupted cannot stop at once, but it has not run on. */
const isLate = ({ ranOn, reportsLate }: Stop, exit: AnyExit): boolean =>
  Exit.hasDies(exit) || (reportsLate && (ranOn || exit._tag === "Success" || !Cause.hasInterruptsOnly(exit.cause)))
