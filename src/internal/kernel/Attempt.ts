import type * as Exit from "effect/Exit"
import type { Classifier, Verdict } from "../compartment/Classifier.ts"
import { builtInVerdict } from "../compartment/knownErrors.ts"
import { isRejection } from "../compartment/rejection.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import { failureOf } from "./outcome.ts"
import { isWithdrawal } from "./withdrawal.ts"

interface FailedStep {
  readonly error: unknown
  /** That of the dependency or retry that the step went through, if any. */
  readonly classifier: Classifier | undefined
}

/** A call inside an attempt has begun to wait for admission, or was interrupted while it did. */
type WaitEvent = "began" | "withdrew"

/** More failures in a row than this come from concurrent steps, and not from the policies around one step. */
const MAX_UNJUDGED = 16

const partway = new WeakSet<object>()

/** Marks a promise's error as that of only one part of it. What the parts before that one did is unknown. */
export const markPartway = (error: object): void => void partway.add(error)

/**
 * One run of work that may be repeated. It hears from each step inside it, a `Work` promise or a protected call, and
 * so knows whether the run has had an effect, whatever its last error says.
 */
export class Attempt {
  /** From 0. */
  readonly number: number
  /** The work is safe to repeat whatever it has done. */
  isIdempotent: boolean
  /** When its first `Call` started. */
  startedAt: number | undefined = undefined
  /** Only declared, so that the many attempts with no listener have no field for one. */
  declare onWait?: (event: WaitEvent) => void
  private readonly classifier: Classifier
  private enclosing: Attempt | undefined
  /** The highest number that this attempt or a hedge of it has. */
  private latest: number
  private drained = false
  private denied = false
  private tookEffect = false
  /** A step has succeeded, or a fallback has answered, since the last failure. */
  private recovered = false
  private excused: { readonly error: unknown } | undefined = undefined
  private pendingPromises = 0
  /** Promises and protected calls that have started and not ended. */
  private pendingSteps = 0
  /**
   * The latest failure, as each policy around its step reported it, innermost first. It may have been mapped on the way.
   * It is not judged until another step starts, as it is usually the source of the attempt's own error.
   */
  private unjudged: Array<FailedStep> | undefined = undefined

  constructor(classifier: Classifier, number: number, enclosing?: Attempt, isIdempotent = false) {
    this.isIdempotent = isIdempotent
    this.latest = number
    this.classifier = classifier
    this.number = number
    this.enclosing = enclosing
  }

  /** Whether a step has succeeded or has ended in a way that leaves its effect unknown, or a promise is pending. */
  get hasHadEffect(): boolean {
    return this.tookEffect || this.pendingPromises > 0
  }

  /** Whether a bulkhead that was closing interrupted one of its steps. */
  get wasDrained(): boolean {
    return this.drained
  }

  /** Whether the dependency denied access in an answer that never arrived whole, and so is not the attempt's error. */
  get wasDenied(): boolean {
    return this.denied
  }

  /** The number for a further attempt at the same work. */
  nextNumber(): number {
    return ++this.latest
  }

  /** A Stream inside has given an element, which no later error undoes. */
  markEffect(): void {
    this.tookEffect = true
    this.enclosing?.markEffect()
  }

  /** The error is the work's own: the dependency did all that it was asked. Only the latest is remembered. */
  excuse(error: unknown): void {
    this.excused = { error }
  }

  isExcused(error: unknown): boolean {
    return this.excused !== undefined && this.excused.error === error
  }

  /** A fallback has answered the last failure, so a later error is not that failure under another name. */
  markRecovered(): void {
    this.recovered = true
  }

  markDenied(): void {
    this.denied = true
    this.enclosing?.markDenied()
  }

  markDrained(): void {
    this.drained = true
    this.enclosing?.markDrained()
  }

  tellOfWait(event: WaitEvent): void {
    this.onWait?.(event)
    this.enclosing?.tellOfWait(event)
  }

  /** Lets go of the enclosing attempt, or background fibers that fork one another would keep an ever longer chain. */
  end(): void {
    this.enclosing = undefined
  }

  stepStarted(isPromise: boolean): void {
    this.judgeFailures()
    this.pendingSteps++
    if (isPromise) this.pendingPromises++
    this.enclosing?.stepStarted(isPromise)
  }

  /** `fiber` is the one that ran a protected call's work. */
  stepEnded(isPromise: boolean, exit: Exit.Exit<unknown, unknown>, fiber?: AnyFiber, classifier?: Classifier): void {
    this.pendingSteps--
    if (isPromise) this.pendingPromises--
    const failure = exit._tag === "Success" ? undefined : failureOf(exit.cause)
    if (exit._tag === "Success") this.recovered = this.tookEffect = true
    else if (failure === undefined) this.tookEffect ||= !isWithdrawal(exit, fiber)
    else if (!isRejection(failure.error)) {
      this.recovered = false
      if (isPromise && partway.has(failure.error as object)) this.tookEffect = true
      // Promises never nest, so an earlier failure is another step's.
      if (isPromise || this.unjudged?.length === MAX_UNJUDGED) this.judgeFailures()
      ;(this.unjudged ??= []).push({ error: failure.error, classifier })
    }
    this.enclosing?.stepEnded(isPromise, exit, fiber, classifier ?? this.classifier)
  }

  /** What the user's options say about the attempt's error: its own, or those of a dependency that it came through. */
  ownVerdictOn(error: unknown): Verdict | undefined {
    return this.classifier.ownVerdictOn(error) ??
      outermostVerdict(this.unjudged?.filter((step) => step.error === error))
  }

  verdictOn(error: unknown): Verdict {
    return this.isExcused(error) ? "answer" : this.ownVerdictOn(error) ?? builtInVerdict(error) ?? "failure"
  }

  /** What a dependency said about the error of the last failed step, however it was mapped afterwards. */
  get lastStepVerdict(): Verdict | undefined {
    return outermostVerdict(this.unjudged)
  }

  /** Whether its last step ended with an error that was no answer, however that was mapped afterwards. */
  get lastStepFailed(): boolean {
    const last = this.unjudged?.at(-1)
    return last !== undefined && !this.recovered && this.verdictOn(last.error) !== "answer"
  }

  /** Whether the attempt, which failed with `error`, surely changed nothing. A rejection counts as unsent. */
  hadNoEffect(error: unknown): boolean {
    if (this.tookEffect || this.pendingSteps > 0) return false
    const steps = this.unjudged?.map((step) => step.error) ?? []
    return !this.leavesDoubt(isRejection(error) ? steps : [...steps, error])
  }

  /** For an attempt that has ended with no error of its own: whether its steps surely changed nothing. */
  stepsHadNoEffect(): boolean {
    this.judgeFailures()
    return !this.tookEffect && this.pendingSteps === 0
  }

  /** An error that the user has judged speaks for those before it, as it is the same failure under another name. */
  private leavesDoubt(errors: ReadonlyArray<unknown>): boolean {
    for (const error of errors.toReversed()) {
      const own = this.ownVerdictOn(error)
      if (own !== undefined) return own === "failure"
      if ((builtInVerdict(error) ?? "failure") === "failure") return true
    }
    return false
  }

  private judgeFailures(): void {
    if (this.unjudged === undefined) return
    try {
      this.tookEffect ||= this.leavesDoubt(this.unjudged.map((step) => step.error))
    } catch {
      // This runs inside other steps, which a user's `classify` that throws must not break.
      this.tookEffect = true
    }
    this.unjudged = undefined
  }
}

const outermostVerdict = (steps: ReadonlyArray<FailedStep> = []): Verdict | undefined =>
  steps.reduceRight<Verdict | undefined>((found, step) => found ?? step.classifier?.ownVerdictOn(step.error), undefined)
