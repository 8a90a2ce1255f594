import type * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Classifier } from "../compartment/Classifier.ts"
import type { AnyRejection } from "../compartment/Event.ts"
import { isRejection } from "../compartment/rejection.ts"
import type { Reporter } from "../compartment/Reporter.ts"
import { Attempt } from "../kernel/Attempt.ts"
import { type Claim, overlay, PLAIN } from "../kernel/Claim.ts"
import { isOverdue } from "../kernel/deadline.ts"
import { AttemptFrame, trackFiber, withoutFrames } from "../kernel/execution.ts"
import { type CallInfo, firstLive, type Frame, type Resource } from "../kernel/Frame.ts"
import type { Leftovers } from "../kernel/Leftovers.ts"
import { failureOf } from "../kernel/outcome.ts"
import type { Wrap } from "../kernel/policy.ts"
import { PromiseWork } from "../kernel/PromiseWork.ts"
import { enter, type Stage } from "../kernel/Step.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import { type AnyEffect, type AnyExit, startFiber } from "../runtime/fibers.ts"
import { catchFromHere, onExitFromHere } from "../runtime/handlers.ts"
import { safeCause } from "../runtime/secrets.ts"
import type { CheckedCall } from "./callOptions.ts"
import type { Calls, Listed } from "./Calls.ts"

/** A dependency's policies for one choice of call options. */
export class Pipeline implements Stage {
  readonly calls: Calls
  readonly options: CheckedCall
  /** Undefined where a bulkhead lists the calls. */
  readonly leftovers: Leftovers | undefined
  /** Innermost first. */
  private readonly policies: ReadonlyArray<Wrap>
  /** Undefined where nothing is enforced, so that no call is refused. */
  readonly ifClosed: ((caller: AnyFiber) => AnyEffect) | undefined
  /** For a call whose deadline has passed. Undefined where a bulkhead refuses it, so that the breaker is never blamed. */
  readonly ifOverdue: ((enclosing: Frame | undefined) => AnyEffect) | undefined

  constructor(
    calls: Calls,
    options: CheckedCall,
    policies: ReadonlyArray<Wrap>,
    ifClosed?: Pipeline["ifClosed"],
    ifOverdue?: Pipeline["ifOverdue"]
  ) {
    this.calls = calls
    this.options = options
    this.policies = policies
    this.leftovers = calls.hasPermits && ifClosed !== undefined ? undefined : calls.leftovers
    this.ifClosed = ifClosed
    this.ifOverdue = ifOverdue
  }

  enter(work: AnyEffect, fiber: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    const call = new DependencyCall(this, fiber, enclosing)
    // Only work that is more than one promise can have a call inside it.
    if (!(work instanceof PromiseWork)) catchFromHere(fiber, call.fail.bind(call))
    onExitFromHere(fiber, call.finish.bind(call))
    for (const policy of this.policies) work = policy(work)
    return call.run(work)
  }
}

export const refusedAfterEffect = (name: string, rejection: unknown): AnyEffect => {
  const message = `A call to ${JSON.stringify(name)} had an effect, and then a call inside it to the same dependency ` +
    "was refused. Handle that refusal inside the work, or protect each step by itself."
  return Effect.die(new Error(message, { cause: rejection }))
}

let ids = 0

/**
 * One call to a dependency, from its first wait to the end of its last abandoned attempt. Work inside it holds no permit
 * outside it.
 */
class DependencyCall implements CallInfo, Listed, Resource {
  readonly id: number = ++ids
  readonly outerClaim: Claim
  readonly claim: Claim
  readonly attempt: Attempt
  private readonly pipeline: Pipeline
  private readonly caller: AnyFiber
  private enclosing: Frame | undefined
  context: Context.Context<never> | undefined
  frame: Frame | undefined = undefined
  admittedAt = 0
  previous: Listed | undefined = undefined
  next: Listed | undefined = undefined
  /** For `onLate`, if the call has one. */
  private readonly lateContext: Context.Context<never> | undefined

  constructor(pipeline: Pipeline, caller: AnyFiber, enclosing: Frame | undefined) {
    const { calls, options } = pipeline
    this.pipeline = pipeline
    this.caller = caller
    this.context = pipeline.leftovers && caller.context
    this.lateContext = options.onLate && withoutFrames(caller.context)
    this.enclosing = enclosing
    this.outerClaim = enclosing?.claim ?? PLAIN
    this.claim = overlay(this.outerClaim, options.claim)
    this.attempt = new Attempt(calls.classifier, 0, firstLive(enclosing)?.attempt, options.idempotent)
  }

  get reporter(): Reporter {
    return this.pipeline.calls.reporter
  }

  get classifier(): Classifier {
    return this.pipeline.calls.classifier
  }

  get leftovers(): Leftovers | undefined {
    return this.pipeline.leftovers
  }

  get isHalted(): boolean {
    return this.pipeline.calls.isHalted
  }

  run(work: AnyEffect): AnyEffect {
    const { attempt, caller, enclosing, pipeline } = this
    if (pipeline.ifClosed !== undefined && !pipeline.calls.accepts(enclosing)) return pipeline.ifClosed(caller)
    if (pipeline.ifOverdue !== undefined && isOverdue(enclosing, caller)) return pipeline.ifOverdue(enclosing)
    enclosing?.attempt?.stepStarted(false)
    this.frame = new AttemptFrame(enclosing, caller, attempt, this)
    pipeline.calls.addCall(this)
    return enter(work, caller, this.frame)
  }

  finish(exit: AnyExit): undefined {
    this.pipeline.calls.countOutcome(exit, this.caller)
    if (this.frame === undefined) return
    this.enclosing?.attempt?.stepEnded(false, exit, this.caller, this.classifier)
    this.frame.end()
  }

  /**
   * The dependency's own rejection promises that nothing happened. One from a call inside this one would break that
   * promise once this one has had an effect, and as the two have one type, only a defect can keep them apart.
   */
  fail(cause: Cause.Cause<unknown>): AnyEffect {
    const { name } = this.reporter
    const error = failureOf(cause)?.error
    if (!this.attempt.hasHadEffect || !isRejection(error) || (error as AnyRejection).compartment !== name) {
      return Effect.failCause(cause)
    }
    return refusedAfterEffect(name, error)
  }

  release(): void {
    // A background fiber keeps this call, which must not keep the calls before it.
    this.enclosing = this.context = undefined
    this.pipeline.calls.releaseCall(this)
  }

  /** The handler counts as a call, so that a drain waits for it. */
  onLate(exit: AnyExit): void {
    const { calls, options: { onLate } } = this.pipeline
    if (onLate === undefined) return
    const handled = Effect.withFiber((fiber) => {
      trackFiber(fiber, calls)
      const result = onLate(exit)
      // The late work's permits go back first, or they would refuse a handler that calls the same dependency.
      return Effect.isEffect(result) ? Effect.andThen(Effect.yieldNow, result) : Effect.void
    })
    const logged = Effect.catchCause(
      handled,
      (cause) =>
        Effect.logError(`The onLate of a call to ${JSON.stringify(this.reporter.name)} failed`, safeCause(cause))
    )
    calls.add()
    startFiber(this.lateContext!, logged)
  }
}
