import * as Predicate from "effect/Predicate"
import type { Classifier } from "../../compartment/Classifier.ts"
import { wasCutOff } from "../../kernel/deadline.ts"
import type { Frame } from "../../kernel/Frame.ts"
import { Blameless, errorOf, failureOf, type Outcome } from "../../kernel/outcome.ts"
import type { Ticket } from "../../kernel/Ticket.ts"
import { EPSILON } from "../../runtime/clock.ts"
import type { AnyExit } from "../../runtime/fibers.ts"

/** What a ticket needs from its breaker. */
export interface Judge {
  readonly classifier: Classifier
  readonly countDeadline: boolean
  /** Infinity where no call is slow. */
  readonly slowAfter: number
  readonly now: () => number
  noteFailure(exit: AnyExit): void
}

/** Tells the circuits how a call went. `failed` is undefined when the call says nothing about the dependency. */
export type Report = (failed: boolean | undefined, slow: boolean) => void

/** Judges the calls that a breaker lets through. One that is not a probe and has no stopwatch can serve many calls. */
export class BreakerTicket implements Ticket {
  readonly _tag = "Admit"
  readonly needs: "nothing" | "stopwatch"
  private readonly judge: Judge
  private readonly isProbe: boolean
  private readonly since: number
  private report: Report | undefined
  private frame: Frame | undefined = undefined

  constructor(judge: Judge, report: Report, isProbe: boolean, since: number) {
    this.needs = isProbe || judge.slowAfter !== Infinity ? "stopwatch" : "nothing"
    this.judge = judge
    this.report = report
    this.isProbe = isProbe
    this.since = since
  }

  attach(frame: Frame): void {
    this.frame = frame
  }

  /** A Stream may never end, and the breaker cannot stay half-open for as long. */
  firstElement(): void {
    if (!this.isProbe) return
    this.report!(false, this.isSlow)
    this.report = undefined
  }

  settle(outcome: Outcome, exit: AnyExit | undefined, frame: Frame | undefined): void {
    const { isSlow } = this
    // Should the user's `classify` throw, the call counts as failed, and a probe's slot is not lost.
    let failed: boolean | undefined = true
    try {
      failed = outcome === "succeeded" ? false : this.hasFailed(outcome, exit, frame, isSlow)
    } finally {
      if (failed === true && exit !== undefined) this.judge.noteFailure(exit)
      this.report?.(failed, isSlow)
    }
  }

  private get isSlow(): boolean {
    return this.frame !== undefined &&
      this.frame.workTime(this.since, this.judge.now()) > this.judge.slowAfter + EPSILON
  }

  private hasFailed(
    outcome: Outcome,
    exit: AnyExit | undefined,
    frame: Frame | undefined,
    slow: boolean
  ): boolean | undefined {
    if (outcome === "refusedInside") return undefined
    if (outcome === "interrupted") return this.judge.countDeadline && wasCutOff(frame) ? true : slow ? false : undefined
    if (exit?._tag === "Failure" && frame?.attempt?.isExcused(errorOf(exit.cause)) === true) return false
    const failure = exit?._tag === "Failure" ? failureOf(exit.cause) : undefined
    if (failure === undefined) return true
    if (Predicate.hasProperty(failure.error, Blameless)) return undefined
    const verdict = this.judge.classifier.verdictOn(failure.error)
    return verdict === "throttled" ? undefined : verdict !== "answer"
  }
}
