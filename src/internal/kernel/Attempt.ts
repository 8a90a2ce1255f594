import type * as Exit from "effect/Exit"
import type { Classifier, Verdict } from "../compartment/Classifier.ts"
import { builtInVerdict } from "./knownErrors.ts"
import { failureOf, outcomeOf } from "./outcome.ts"
import { isRejection } from "./rejection.ts"

interface FailedStep {
  readonly error: unknown
  /** That of the dependency that the step went through, if any. */
  classifier: Classifier | undefined
}

/**
 * One run of work that may be repeated. It hears from each step inside it, a `Work` promise or a protected call, and
 * so knows whether the run has had an effect, whatever its last error says.
 */
export class Attempt {
  /** From 0. */
  readonly number: number
  /** A bulkhead that was closing interrupted one of its steps. */
  wasDrained = false
  private readonly classifier: Classifier
  private readonly enclosing: Attempt | undefined
  private tookEffect = false
  private pendingPromises = 0
  /** Not judged until another step starts, as it is usually the source of the attempt's own error. */
  private lastFailure: FailedStep | undefined = undefined

  constructor(classifier: Classifier, number: number, enclosing?: Attempt) {
    this.classifier = classifier
    this.number = number
    this.enclosing = enclosing
  }

  /** Whether a step has succeeded, is still running, or ended in a way that leaves its effect unknown. */
  get hasHadEffect(): boolean {
    return this.tookEffect || this.pendingPromises > 0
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
      if (this.lastFailure === undefined || classifier !== undefined) {
        this.lastFailure = { error: failure.error, classifier }
      }
    }
    this.enclosing?.stepEnded(isPromise, exit, classifier)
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
