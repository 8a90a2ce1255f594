import type * as Exit from "effect/Exit"
import type { Classifier, Verdict } from "../compartment/Classifier.ts"
import { builtInVerdict } from "../compartment/knownErrors.ts"
import { isRejection } from "../compartment/rejection.ts"
import { failureOf, outcomeOf } from "./outcome.ts"

interface FailedStep {
  readonly error: unknown
  /** That of the dependency or retry that the step went through, if any. */
  readonly classifier: Classifier | undefined
}

/**
 * One run of work that may be repeated. It hears from each step inside it, a `Work` promise or a protected call, and
 * so knows whether the run has had an effect, whatever its last error says.
 */
export class Attempt {
  /** From 0. */
  readonly number: number
  /** The work is safe to repeat whatever it has done. */
  readonly isIdempotent: boolean
  private readonly classifier: Classifier
  private enclosing: Attempt | undefined
  /** The highest number that this attempt or a hedge of it has. */
  private latest: number
  private drained = false
  private tookEffect = false
  private pendingPromises = 0
  /** Not judged until another step starts, as it is usually the source of the attempt's own error. */
  private lastFailure: FailedStep | undefined = undefined

  constructor(classifier: Classifier, number: number, enclosing?: Attempt, isIdempotent = false) {
    this.isIdempotent = isIdempotent
    this.latest = number
    this.classifier = classifier
    this.number = number
    this.enclosing = enclosing
  }

  /** Whether a step has succeeded, is still running, or ended in a way that leaves its effect unknown. */
  get hasHadEffect(): boolean {
    return this.tookEffect || this.pendingPromises > 0
  }

  /** Whether a bulkhead that was closing interrupted one of its steps. */
  get wasDrained(): boolean {
    return this.drained
  }

  /** The number for a further attempt at the same work. */
  nextNumber(): number {
    return ++this.latest
  }

  markDrained(): void {
    this.drained = true
    this.enclosing?.markDrained()
  }

  /** Background fibers that fork one another would otherwise keep an ever longer chain of attempts. */
  end(): void {
    this.enclosing = undefined
  }

  stepStarted(isPromise: boolean): void {
    this.judgeLastFailure()
    if (isPromise) this.pendingPromises++
    this.enclosing?.stepStarted(isPromise)
  }

  stepEnded(isPromise: boolean, exit: Exit.Exit<unknown, unknown>, classifier?: Classifier): void {
    if (isPromise) this.pendingPromises--
    const failure = exit._tag === "Success" ? undefined : failureOf(exit.cause)
    if (failure === undefined) this.tookEffect = true
    else if (outcomeOf(exit) !== "refusedInside") {
      // Promises never nest, so an earlier failure is another step's. A policy reports that of the step inside it.
      if (isPromise) this.judgeLastFailure()
      const known = this.lastFailure?.error === failure.error ? this.lastFailure?.classifier : undefined
      this.lastFailure = { error: failure.error, classifier: classifier ?? known }
    }
    this.enclosing?.stepEnded(isPromise, exit, classifier ?? this.classifier)
  }

  /** What the user's options say about the attempt's error: its own, or those of the dependency that raised it. */
  ownVerdictOn(error: unknown): Verdict | undefined {
    const step = this.lastFailure
    return this.classifier.ownVerdictOn(error) ?? (step?.error === error ? this.lastStepVerdict : undefined)
  }

  verdictOn(error: unknown): Verdict {
    return this.ownVerdictOn(error) ?? builtInVerdict(error) ?? "failure"
  }

  /** What the dependency of the last failed step said about that step's error, however it was mapped afterwards. */
  get lastStepVerdict(): Verdict | undefined {
    return this.lastFailure?.classifier?.ownVerdictOn(this.lastFailure.error)
  }

  /** Whether the attempt, which failed with `error`, surely changed nothing. A rejection counts as unsent. */
  hadNoEffect(error: unknown): boolean {
    if (!isRejection(error) && this.verdictOn(error) === "failure") return false
    // Where the user has judged the error, it may be the last step's under another name.
    if (this.lastFailure?.error !== error && this.ownVerdictOn(error) === undefined) this.judgeLastFailure()
    return !this.hasHadEffect
  }

  private judgeLastFailure(): void {
    if (this.lastFailure === undefined) return
    try {
      this.tookEffect ||= this.verdictOn(this.lastFailure.error) === "failure"
    } catch {
      // This runs inside other steps, which a user's `classify` that throws must not break.
      this.tookEffect = true
    }
    this.lastFailure = undefined
  }
}
