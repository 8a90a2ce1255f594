import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { annotate } from "../../compartment/Reporter.ts"
import { Call, type Restore } from "../../kernel/Call.ts"
import { frameOf, workTime } from "../../kernel/Frame.ts"
import { outcomeOf } from "../../kernel/outcome.ts"
import { repeatOf } from "../../kernel/Repeat.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import type { Timer } from "../../runtime/Timers.ts"
import type { Hedger } from "./Hedger.ts"

/** The attempts of one hedged call. The first success wins, and the caller goes on once every attempt has ended. */
export class Race<A, E, R> {
  private readonly hedger: Hedger
  private readonly caller: AnyFiber
  private readonly clock: Clock.Clock
  private readonly work: Effect.Effect<A, E, R>
  private readonly attempts: Array<Call<A, E>> = []
  private running = 0
  private decided = false
  private answer: Exit.Exit<A, E> | undefined = undefined
  private timer: Timer<{ onDue(): void }> | undefined = undefined
  private due = false
  private resume: ((effect: Effect.Effect<void>) => void) | undefined = undefined

  constructor(hedger: Hedger, caller: AnyFiber, work: Effect.Effect<A, E, R>) {
    this.hedger = hedger
    this.caller = caller
    this.clock = clockOf(caller)
    this.work = work
  }

  run(restore: Restore): Effect.Effect<A, E> {
    const now = nowOn(this.clock)
    if (this.hedger.countsCalls) this.hedger.budget!.recordCall(now)
    this.launch(now)
    return Effect.onExitPrimitive(restore(this.follow()), () => {
      if (this.running === 0) return undefined
      this.decide()
      return Effect.asVoid(Effect.exit(this.follow()))
    })
  }

  /** The timer only wakes the caller: a hedge has to start from the caller's fiber, as the first attempt did. */
  onDue(): void {
    this.due = true
    this.resume?.(Effect.void)
  }

  private follow(): Effect.Effect<A, E> {
    const changed = Effect.callback<void>((resume) => {
      if (this.due || this.running === 0) resume(Effect.void)
      else this.resume = resume
    })
    return Effect.flatMap(changed, () => {
      if (this.running === 0) return this.answer!
      this.due = false
      if (!this.decided && (repeatOf(this.caller) ?? "concurrently") === "concurrently") this.hedge()
      return this.follow()
    })
  }

  private hedge(): void {
    const { budget, reporter } = this.hedger
    const now = nowOn(this.clock)
    // A first attempt that still waits for admission is slow for a reason that a second one would share.
    if (this.attempts[0].waiting > 0) return this.arm(now)
    if (budget?.trySpend(now) !== false) return this.launch(now)
    this.hedger.budgetRefusals++
    reporter.emit({ _tag: "BudgetExhausted", compartment: reporter.name })
  }

  private launch(now: number): void {
    const attempt = new Call<A, E>(this.caller, frameOf(this.caller), this.clock)
    attempt.impatient ||= this.attempts.length > 0
    // V8 puts a closure that is assigned straight to a property in the old generation, where it outlives the call.
    const ended = (exit: Exit.Exit<A, E>) => this.ended(attempt, exit, now)
    attempt.onExit = ended
    this.attempts.push(attempt)
    this.running++
    attempt.start(this.work, now)
    if (this.running > 0 && !this.decided && this.attempts.length <= this.hedger.times) this.arm(now)
  }

  private arm(now: number): void {
    // Timers are no finer than a millisecond, and a delay of zero would spin while the first attempt waits.
    this.timer = this.hedger.timers.set(this.caller, this.clock, now + Math.max(1, this.hedger.delay), this)
  }

  private ended(attempt: Call<A, E>, exit: Exit.Exit<A, E>, since: number): void {
    const outcome = outcomeOf(exit)
    const decisive = !this.decided && (exit._tag === "Success" || Exit.hasDies(exit))
    const isFirst = attempt === this.attempts[0]
    if (!isFirst) this.count(outcome !== "refusedInside", decisive && exit._tag === "Success")
    // A first attempt that lost took at least this long, which is all that a percentile below it needs to know.
    else if (outcome === "succeeded" || this.answer?._tag === "Success") {
      this.hedger.latencies?.record(workTime(attempt, since, nowOn(this.clock)))
    }
    // A rejection stands only if nothing ran.
    const better = this.answer === undefined ||
      (outcome !== "refusedInside" && (isFirst || outcomeOf(this.answer) === "refusedInside"))
    if (decisive || (!this.decided && better) || this.answer === undefined) this.answer = exit
    if (decisive) this.decide()
    if (--this.running > 0) return
    this.timer?.cancel()
    this.resume?.(Effect.void)
  }

  private count(started: boolean, won: boolean): void {
    const { hedger } = this
    if (!started) return hedger.budget?.refund()
    hedger.sent++
    if (won) hedger.won++
    hedger.reporter.emit({ _tag: "Hedged", compartment: hedger.reporter.name, won })
    annotate(this.caller, won ? "hedge.won" : "hedge.sent", true)
  }

  private decide(): void {
    this.decided = true
    this.timer?.cancel()
    for (const attempt of this.attempts) attempt.interrupt()
  }
}
