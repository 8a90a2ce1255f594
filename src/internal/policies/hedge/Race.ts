import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Classifier } from "../../compartment/Classifier.ts"
import { hidesEffect } from "../../compartment/knownErrors.ts"
import { Attempt } from "../../kernel/Attempt.ts"
import { Call } from "../../kernel/Call.ts"
import type { Frame, Overrides } from "../../kernel/Frame.ts"
import { failureOf, outcomeOf } from "../../kernel/outcome.ts"
import { repeatOf } from "../../kernel/Repeat.ts"
import { withdrawWith } from "../../kernel/withdrawal.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import type { AnyEffect, AnyExit, Restore } from "../../runtime/fibers.ts"
import type { Timer } from "../../runtime/Timers.ts"

/** What a race needs from its policy. */
export interface Rules {
  readonly times: number
  readonly classifier: Classifier
  countCall(now: number): void
  /** Sets a timer that runs `race.onDue` when the next hedge is due. */
  arm(race: Race, first: Frame, now: number): Timer<Race> | undefined
  trySpend(now: number): boolean
  recordLatency(millis: number): void
  countHedge(caller: AnyFiber, result: "refused" | "lost" | "won"): void
}

/** One attempt of a race. For a Stream, the first element wins. */
class Racer extends Call {
  private readonly race: Race

  constructor(race: Race, enclosing: Frame | undefined, caller: AnyFiber, own: Overrides | undefined) {
    super(enclosing, caller, undefined, undefined, own)
    this.race = race
  }

  override onElement(isFirst: boolean): void {
    super.onElement(isFirst)
    if (isFirst) this.race.decideFor(this)
  }
}

/** The attempts of one hedged call. The first success wins, and the caller goes on once every attempt has ended. */
export class Race {
  private readonly rules: Rules
  private readonly caller: AnyFiber
  private enclosing: Frame | undefined
  private readonly work: AnyEffect
  private readonly racers: Array<Racer> = []
  private running = 0
  /** No further attempt may start. */
  private isClosed = false
  private winner: Racer | undefined = undefined
  private answer: AnyExit | undefined = undefined
  private answerRank = -1
  private timer: Timer<Race> | undefined = undefined
  private due = false
  private resume: ((effect: Effect.Effect<void>) => void) | undefined = undefined

  constructor(rules: Rules, caller: AnyFiber, enclosing: Frame | undefined, work: AnyEffect) {
    this.rules = rules
    this.caller = caller
    this.enclosing = enclosing
    this.work = work
  }

  run(restore: Restore): AnyEffect {
    const now = nowOn(clockOf(this.caller))
    this.rules.countCall(now)
    this.launch(now)
    return Effect.onExitPrimitive(restore(this.follow()), () => {
      if (this.running === 0) return undefined
      const only = this.racers.length === 1 ? this.racers[0].fiber : undefined
      this.decideFor(undefined)
      return Effect.map(Effect.exit(this.follow()), () => withdrawWith(only, this.caller))
    })
  }

  /** The timer only wakes the caller: a hedge has to start from the caller's fiber, as the first attempt did. */
  onDue(): void {
    this.due = true
    this.resume?.(Effect.void)
  }

  /** Stops every attempt but the winner. */
  decideFor(winner: Racer | undefined): void {
    this.winner ??= winner
    this.close()
    for (const racer of this.racers) if (racer !== winner) racer.interrupt()
  }

  private close(): void {
    this.isClosed = true
    this.timer?.cancel()
  }

  private follow(): AnyEffect {
    const changed = Effect.callback<void>((resume) => {
      if (this.due || this.running === 0) resume(Effect.void)
      else this.resume = resume
    })
    return Effect.flatMap(changed, () => {
      if (this.running === 0) return this.answer!
      this.due = false
      if (!this.isClosed && (repeatOf(this.caller) ?? "concurrently") === "concurrently") this.hedge()
      return this.follow()
    })
  }

  private hedge(): void {
    const [first] = this.racers
    const now = nowOn(first.clock)
    // A first attempt that still waits for admission is slow for a reason that a second one would share.
    if (first.isWaiting) this.timer = this.rules.arm(this, first, now)
    else if (first.call?.isHalted !== true && this.rules.trySpend(now)) this.launch(now)
  }

  private launch(now: number): void {
    const { racers, rules } = this
    const outer = this.enclosing?.attempt
    const attempt = racers.length === 0
      ? undefined
      : new Attempt(rules.classifier, outer?.nextNumber() ?? racers.length, outer, true)
    const racer = new Racer(this, this.enclosing, this.caller, attempt && { attempt, noWait: true })
    racer.listen((exit) => {
      attempt?.end()
      this.ended(racer, exit, now)
    })
    racers.push(racer)
    this.running++
    racer.start(this.work, now)
    if (this.running > 0 && !this.isClosed && racers.length <= rules.times) this.timer = rules.arm(this, racers[0], now)
  }

  private ended(racer: Racer, exit: AnyExit, since: number): void {
    const isFirst = racer === this.racers[0]
    const wins = this.winner === undefined ? exit._tag === "Success" || Exit.hasDies(exit) : this.winner === racer
    const refused = outcomeOf(exit) === "refusedInside"
    if (!isFirst) this.rules.countHedge(this.caller, refused ? "refused" : wins && !Exit.hasDies(exit) ? "won" : "lost")
    // A first attempt that lost took at least this long, which is all that a percentile below it needs to know.
    else if (exit._tag === "Success" || this.winner !== undefined) {
      this.rules.recordLatency(racer.workTime(since, nowOn(racer.clock)))
    }
    const rank = wins ? Infinity : refused ? 0 : this.rankOf(exit) + (isFirst ? 0.5 : 0)
    if (rank > this.answerRank) [this.answer, this.answerRank] = [exit, rank]
    if (wins) this.decideFor(racer)
    if (--this.running > 0) return
    // A background fiber keeps its racer, which must not keep the frames before it.
    this.enclosing = undefined
    this.timer?.cancel()
    this.resume?.(Effect.void)
  }

  /**
   * The caller gets the error that ranks highest, and the first attempt's among equals. One that says that nothing
   * happened must not hide an attempt that may have taken effect.
   */
  private rankOf(exit: AnyExit): number {
    const failure = exit._tag === "Failure" ? failureOf(exit.cause) : undefined
    if (failure === undefined) return 2
    const verdict = this.rules.classifier.safeVerdictOn(failure.error)
    // The dependency has said no, and would say so again.
    if (verdict === "answer" || verdict === "throttled") this.close()
    return hidesEffect(failure.error, verdict) ? 1 : 2
  }
}
