import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { retryAfterOf } from "../compartment/knownErrors.ts"
import { isRejection } from "../compartment/rejection.ts"
import { annotate } from "../compartment/Reporter.ts"
import { Attempt } from "../kernel/Attempt.ts"
import { wasCutOff } from "../kernel/deadline.ts"
import { runInFrame } from "../kernel/execution.ts"
import { Frame, frameOf, isNoWait } from "../kernel/Frame.ts"
import { failureOf } from "../kernel/outcome.ts"
import type { Wrap } from "../kernel/policy.ts"
import { enter, type Stage, Step } from "../kernel/Step.ts"
import { type AnyFiber, nowOn } from "../runtime/clock.ts"
import type { AnyEffect, AnyExit } from "../runtime/fibers.ts"
import { onExitFromHere } from "../runtime/handlers.ts"
import type { Health } from "./Health.ts"
import type { Member } from "./Member.ts"

export type Work = (target: unknown) => AnyEffect

/**
 * One request to one member, which the member's policies may refuse. It tells the member's health what became of it.
 *
 *     asking ── arrive() ──▶ waiting for admission ── start() ──▶ running ── first result ──▶ answered
 */
export class Visit extends Frame {
  readonly member: Member
  /** The member may make it wait for admission. */
  readonly mayQueue: boolean
  /** The member's target when the work starts. */
  target: unknown = undefined
  /** The member had been removed by the time that it admitted the call. */
  cameTooLate = false
  /** That of the target, which the member may replace meanwhile. */
  private health: Health
  /** Inside the member's call, where abandoned work keeps it. */
  private inside: Frame | undefined = undefined
  private ownAttempt: Attempt | undefined = undefined
  private startedAt: number | undefined = undefined
  private hasAnswered = false
  private askedToWait = 0

  constructor(member: Member, mayQueue: boolean, enclosing: Frame | undefined, caller: AnyFiber) {
    super(enclosing, caller)
    this.member = member
    this.mayQueue = mayQueue
    this.health = member.health
  }

  get hasStarted(): boolean {
    return this.startedAt !== undefined
  }

  get hasHadEffect(): boolean {
    return this.inside?.attempt?.hasHadEffect === true
  }

  /** How long the member's error asked this call to wait. Infinite if it said not to try again. */
  get retryAfter(): number {
    return this.askedToWait
  }

  run(policy: Wrap, work: Work): AnyEffect {
    onExitFromHere(this.caller, (exit) => this.finish(exit))
    return enter(policy(new Start(this, work).effect), this.caller, this)
  }

  /** The member has accepted the call, which `call` is the frame of. */
  arrive(call: Frame): Frame {
    const { member } = this
    const number = this.attempt?.number ?? 0
    member.active++
    member.waiting++
    // The member counts its attempts from zero, but the work has to see the balancer's count.
    const { attempt, classifier } = call.call!
    if (number > 0) this.ownAttempt = new Attempt(classifier, number, attempt, attempt.isIdempotent)
    const own = { noWait: !this.mayQueue, attempt: this.ownAttempt ?? attempt }
    return this.inside = new Frame(call, this.caller, member, own)
  }

  start(work: Work, fiber: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    const { member } = this
    if (this.startedAt === undefined) {
      this.cameTooLate = member.isRemoved
      if (this.cameTooLate) return Effect.fail(member.refuseAsRemoved())
      this.target = member.target
      this.health = member.health
      this.health.started(this.startedAt = nowOn(this.clock))
      member.waiting--
      member.totals.calls++
      annotate(this.caller, "balancer.member", member.name)
    }
    // Only the member's own policies were told not to wait. Those in the work wait as the caller's would.
    const noWait = isNoWait(this, this.caller)
    return runInFrame(work(this.target), fiber, new Frame(enclosing, fiber, undefined, { noWait }))
  }

  override onElement(isFirst: boolean): void {
    super.onElement(isFirst)
    if (!isFirst) return
    const wasSick = this.health.isSick
    this.hasAnswered = true
    this.health.answered(this.startedAt!, nowOn(this.clock))
    if (this.health.isSick !== wasSick) this.member.onChange()
  }

  private finish(exit: AnyExit): undefined {
    const wasSick = this.health.isSick
    if (this.startedAt !== undefined) this.record(exit, this.startedAt, nowOn(this.clock))
    else if (this.inside !== undefined) this.member.waiting--
    if (this.health.isSick !== wasSick) this.member.onChange()
    this.ownAttempt?.end()
    this.end()
    this.inside?.end()
  }

  private record(exit: AnyExit, startedAt: number, now: number): void {
    const { health } = this
    const result = exit._tag === "Success" ? "answer" : this.judge(exit.cause)
    if (!this.hasAnswered) {
      if (result === "answer") health.answered(startedAt, now)
      else health.gaveNoAnswer(startedAt, now)
    }
    if (result === "answer") health.succeeded(exit._tag === "Failure")
    else if (result === "failure") health.failed(now)
    else if (result === "pause") health.pause(this.askedToWait, now)
  }

  private judge(cause: Cause.Cause<unknown>): "answer" | "failure" | "pause" | undefined {
    const failure = failureOf(cause)
    if (failure === undefined) {
      return Cause.hasDies(cause) || (!this.hasAnswered && wasCutOff(this)) ? "failure" : undefined
    }
    const { error } = failure
    // A policy inside the work has refused, which says nothing about the member.
    if (isRejection(error)) return undefined
    const verdict = this.inside!.call!.classifier.safeVerdictOn(error)
    if (verdict === "answer") return "answer"
    const retryAfter = retryAfterOf(error, this.clock.currentTimeMillisUnsafe())
    this.askedToWait = retryAfter
    return verdict === "throttled" && retryAfter > 0 && retryAfter < Infinity ? "pause" : "failure"
  }
}

/** The innermost step of a visit, which runs once every policy of the member has admitted it. */
class Start extends Step {
  private readonly visit: Visit
  private readonly work: Work

  constructor(visit: Visit, work: Work) {
    super()
    this.visit = visit
    this.work = work
  }

  run(fiber: AnyFiber, frame: Frame | undefined): AnyEffect {
    return this.visit.start(this.work, fiber, frame)
  }
}

/** The outermost policy of every member. */
export const arrival: Stage = {
  enter: (work, fiber, call) => enter(work, fiber, (call!.outer as Visit).arrive(call!))
}

/** The target of the visit that the fiber is inside. */
export const targetOf = (fiber: AnyFiber): unknown => {
  let frame = frameOf(fiber)!
  while (!(frame instanceof Visit)) frame = frame.outer!
  return frame.target
}
