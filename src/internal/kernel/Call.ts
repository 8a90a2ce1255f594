import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Permit } from "../admission/Permit.ts"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import { interruptAndWatch } from "../runtime/interrupt.ts"
import type { Timer } from "../runtime/Timers.ts"
import { Current, Frame, timeLeft, wasCutOff } from "./Frame.ts"
import { Hold, reportLate } from "./Hold.ts"
import { outcomeOf } from "./outcome.ts"
import type { TimeLimit } from "./TimeLimit.ts"

/** The `restore` of `Effect.uninterruptibleMask`. */
export type Restore = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

const UNINTERRUPTIBLE = { uninterruptible: true }

/**
 * Lets go of the call once it has run. V8 may put a fiber's list of observers in the old generation, from where it would
 * keep the call and its result alive until a full collection.
 */
const observerOf = <A, E>(call: Call<A, E> | undefined) => (exit: Exit.Exit<A, E>): void => {
  const finished = call!
  call = undefined
  finished.finish(exit)
}

/** Work running in a fiber of its own, under a permit, a time limit, both or neither. */
export class Call<A = unknown, E = unknown> extends Frame {
  readonly caller: AnyFiber
  /** What the caller gets. It is set when the work ends, or earlier if the work is left behind. */
  exit: Exit.Exit<A, E> | undefined = undefined
  onExit: ((exit: Exit.Exit<A, E>) => void) | undefined = undefined
  /** The caller cannot be interrupted, so only the time limit may stop the work. */
  private shielded = false
  private readonly context: Context.Context<never>
  private readonly limit: TimeLimit | undefined
  private fiber: AnyFiber | undefined = undefined
  private timer: Timer<Call> | undefined = undefined
  private interrupted = false
  private outlivedInterruption = false
  private verdict: Exit.Exit<never, unknown> | undefined = undefined
  private hold: Hold | undefined = undefined

  constructor(caller: AnyFiber, enclosing: Frame | undefined, clock: Clock.Clock, permit?: Permit, limit?: TimeLimit) {
    super(enclosing, clock, permit)
    this.caller = caller
    this.limit = limit
    this.context = Context.addUnsafe(caller.context, Current.key, this)
  }

  /** Starts the work at once. Call it from the caller's fiber, whose AsyncLocalStorage the work inherits. */
  start(work: Effect.Effect<A, E, unknown>, now: number, uninterruptible = false): void {
    if (this.limit !== undefined) this.deadline = now + this.limit.millis
    const fiber = Effect.runForkWith(this.context)(
      work as Effect.Effect<A, E>,
      uninterruptible ? UNINTERRUPTIBLE : undefined
    )
    this.fiber = fiber
    // An observer, not a finalizer: finalizers run before the fiber's children have ended.
    fiber.addObserver(observerOf(this))
    if (!this.running) return
    if (this.interrupted) this.stop()
    else this.timer = this.limit?.timers.set(this.caller, this.clock, this.deadline, this as Call)
  }

  /** Starts the work and waits for it. The caller must be inside the mask that `restore` came from. */
  run(work: Effect.Effect<A, E, unknown>, now: number, restore: Restore): Effect.Effect<A, E> {
    const result = this.result()
    const restored = restore(result)
    // `restore` changes nothing for a caller that was uninterruptible already.
    const masked = restored === result
    this.shielded = masked && this.limit !== undefined
    this.start(work, now, masked && !this.shielded)
    if (this.exit !== undefined) return this.exit
    if (!masked) return Effect.onExitPrimitive(restored, () => this.leave())
    if (this.shielded) return result
    // The work may have interruptible parts of its own, so an interruption is passed on, but its result still counts.
    return Effect.flatMap(Effect.exit(Effect.interruptible(result)), () => {
      if (this.running) this.fiber!.interruptUnsafe(this.caller.id)
      return result
    })
  }

  override interrupt(verdict?: Exit.Exit<never, unknown>): void {
    if (!this.running || this.interrupted || (this.shielded && verdict === undefined)) return
    this.interrupted = true
    this.verdict = verdict
    this.orphans++
    this.timer?.cancel()
    if (this.permit !== undefined) {
      const now = nowOn(this.clock)
      // A deadline that was spent mostly in the queue is not the dependency's doing.
      const timedOut = this.overran || (wasCutOff(this.holder) && now - this.permit.since > this.permit.waited)
      this.permit.settle(timedOut ? "timedOut" : "interrupted", now)
    }
    if (this.fiber !== undefined) this.stop()
  }

  private result(): Effect.Effect<A, E> {
    return Effect.callback((resume) => {
      if (this.exit === undefined) this.onExit = resume
      else resume(this.exit)
    })
  }

  private leave(): Effect.Effect<void> | undefined {
    if (this.exit === undefined) this.interrupt()
    return this.exit === undefined ? Effect.asVoid(Effect.exit(this.result())) : undefined
  }

  private stop(): void {
    this.unwinding = false
    if (timeLeft(this) === Infinity) this.fiber!.interruptUnsafe(this.caller.id)
    else interruptAndWatch(this.fiber!, this.caller.id, () => this.unwinding = true)
    if (!this.running) return
    this.outlivedInterruption = true
    this.permit?.abandon()
    if (this.limit?.abandon !== true) return
    this.hold = new Hold(this.holder)
    this.hold.orphan()
    this.answer(Exit.interrupt(this.caller.id))
  }

  finish(exit: Exit.Exit<A, E>): void {
    this.timer?.cancel()
    const now = this.permit === undefined ? undefined : nowOn(this.clock)
    if (!this.interrupted) this.permit?.settle(outcomeOf(exit), now!, exit)
    else if (this.outlivedInterruption || Exit.hasDies(exit)) reportLate(this, this.context, exit)
    this.end(now)
    this.hold?.release()
    this.fiber = this.timer = undefined
    if (this.exit === undefined) this.answer(exit)
  }

  private answer(exit: Exit.Exit<A, E>): void {
    this.exit = (this.verdict as Exit.Exit<A, E> | undefined) ?? exit
    const { onExit } = this
    this.onExit = undefined
    onExit?.(this.exit)
  }
}
