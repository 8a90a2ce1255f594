import type * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Pull from "effect/Pull"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import { type Classifier, thrownBy } from "../../compartment/Classifier.ts"
import { Guessed, hidesEffect, retryAfterOf } from "../../compartment/knownErrors.ts"
import { isRejection } from "../../compartment/rejection.ts"
import { annotate, type Reporter } from "../../compartment/Reporter.ts"
import { Attempt } from "../../kernel/Attempt.ts"
import { type Budget, budgetFrom, type Funds } from "../../kernel/Budget.ts"
import { ownTimeLeft } from "../../kernel/deadline.ts"
import { AttemptFrame, runInFrame } from "../../kernel/execution.ts"
import type { Frame } from "../../kernel/Frame.ts"
import { failureOf, outcomeOf } from "../../kernel/outcome.ts"
import { repeatOf } from "../../kernel/Repeat.ts"
import { noteSpent } from "../../kernel/Spent.ts"
import { enter, type Stage } from "../../kernel/Step.ts"
import { type AnyFiber, nowOn } from "../../runtime/clock.ts"
import type { AnyEffect } from "../../runtime/fibers.ts"
import { catchFromHere } from "../../runtime/handlers.ts"
import { detourOf } from "./detour.ts"
import { defaults, type settings } from "./options.ts"

/** Exponential, with full jitter: each delay is anywhere from zero to its ceiling. */
const backoff = (base: number, cap: number): Schedule.Schedule<unknown> =>
  Schedule.fromStepWithMetadata(
    Effect.succeed(({ attempt }: Schedule.InputMetadata<unknown>) =>
      Effect.map(Random.next, (random): [unknown, Duration.Duration] => [
        attempt,
        Duration.millis(random * Math.min(cap, base * 2 ** (attempt - 1)))
      ])
    )
  )

/** Callers that were given one time to come back must not all come at once. Each waits up to half as long again. */
const spread = (retryAfter: number, timeLeft: number): Effect.Effect<number> =>
  retryAfter === 0
    ? Effect.succeed(0)
    : Effect.map(
      Random.next,
      (random) => retryAfter + random * Math.max(0, Math.min(retryAfter, timeLeft - retryAfter)) / 2
    )

/** Whether the way that an attempt ended would tell its caller that nothing happened. */
const seemsUndone = ({ attempt, hasEmitted }: AttemptFrame, cause: Cause.Cause<unknown>): boolean => {
  const failure = failureOf(cause)
  if (failure === undefined || hasEmitted) return false
  return isRejection(failure.error) || hidesEffect(failure.error, attempt.verdictOn(failure.error))
}

/** A server around the call tells its client, whose own retries would multiply these. */
const reportSpent = Effect.withFiberSucceed(noteSpent)

export interface RetryStats {
  readonly calls: number
  readonly retries: number
  readonly recovered: number
  readonly withheld: number
  readonly budgetRefusals: number
}

/** A retry's options, with their defaults. */
interface Rules extends Funds {
  readonly times: number
  readonly maxDelay: number
  readonly schedule: Schedule.Schedule<unknown>
  readonly while: ((error: unknown) => boolean) | undefined
}

const rulesOf = (options: typeof settings.Type, before?: Rules): Rules => {
  const { baseDelay = defaults.baseDelay, maxDelay = defaults.maxDelay, schedule } = options
  return {
    ...budgetFrom(options.budget, options.times ?? 0, before),
    times: options.times ?? (schedule === undefined ? defaults.times : Infinity),
    maxDelay,
    schedule: schedule ?? backoff(baseDelay, maxDelay),
    while: options.while
  }
}

/** Repeats a call if it is idempotent, or if its attempt had no effect. */
export class Retrier {
  private readonly totals = { calls: 0, retries: 0, recovered: 0, withheld: 0, budgetRefusals: 0 }
  private readonly reporter: Reporter
  private readonly classifier: Classifier
  private rules: Rules
  private hasExplained = false

  constructor(options: typeof settings.Type, reporter: Reporter, classifier: Classifier) {
    this.rules = rulesOf(options)
    this.reporter = reporter
    this.classifier = classifier
  }

  get budget(): Budget | undefined {
    return this.rules.budget
  }

  /** Calls that are running follow the new rules too, so that lowering `times` ends a storm of retries at once. */
  update(options: typeof settings.Type): void {
    this.rules = rulesOf(options, this.rules)
  }

  get stats(): RetryStats {
    return { ...this.totals }
  }

  /** The Schedule starts at the first failure, so a call that succeeds does not pay for it. */
  stage(idempotent: boolean): Stage {
    return {
      enter: (work, fiber, enclosing) => {
        const first = this.isOwnCall(enclosing, fiber) ? enclosing : this.frameFor(0, fiber, enclosing, idempotent)
        this.totals.calls++
        catchFromHere(fiber, (cause) =>
          this.mayRetry(first, cause, 0)
            ? Effect.tapCause(Effect.gen(() => this.again(work, enclosing, first, cause)), () => reportSpent)
            : Effect.failCause(cause))
        const next = first === enclosing ? enter(work, fiber, first) : runInFrame(work, fiber, first)
        // Counted afterwards, when a policy inside has usually read the clock.
        if (this.rules.counts) this.budget!.recordCall(first.attempt.startedAt ?? nowOn(first.clock))
        return next
      }
    }
  }

  /** Until its first retry a dependency's call and its attempt are the same, so one frame serves for both. */
  private isOwnCall(frame: Frame | undefined, fiber: AnyFiber): frame is AttemptFrame {
    return frame?.call?.classifier === this.classifier && frame.attempt === frame.call.attempt &&
      frame.caller === fiber && frame instanceof AttemptFrame && frame.isRunning
  }

  private frameFor(number: number, fiber: AnyFiber, enclosing: Frame | undefined, idempotent: boolean): AttemptFrame {
    return new AttemptFrame(enclosing, fiber, new Attempt(this.classifier, number, enclosing?.attempt, idempotent))
  }

  private mayRetry(
    { attempt, caller, hasEmitted }: AttemptFrame,
    cause: Cause.Cause<unknown>,
    retries: number
  ): boolean {
    const failure = failureOf(cause)
    if (failure === undefined || isRejection(failure.error) || hasEmitted || retries >= this.rules.times) return false
    const { error } = failure
    const repeat = repeatOf(caller)
    if (repeat === "never" || attempt.verdictOn(error) === "answer") return false
    if (this.rules.while !== undefined && !this.rules.while(thrownBy(error))) return false
    if ((repeat === undefined ? attempt.isIdempotent : repeat !== "withoutEffect") || attempt.hadNoEffect(error)) {
      return true
    }
    this.totals.withheld++
    // Where an adapter such as the HTTP client decides, `idempotent: true` is not the remedy.
    if (repeat === undefined) this.explain(attempt.verdictOn(error) === "failure")
    return false
  }

  private *again(
    work: AnyEffect,
    enclosing: Frame | undefined,
    frame: AttemptFrame,
    cause: Cause.Cause<unknown>
  ): Effect.fn.Return<unknown, unknown, unknown> {
    const { caller, clock } = frame
    const step = yield* Schedule.toStep(this.rules.schedule)
    // An attempt that may have taken effect must not be hidden by a later error that says that nothing happened.
    let uncertain: Cause.Cause<unknown> | undefined
    for (let retries = 1;; retries++) {
      const { error } = failureOf(cause)!
      if (!seemsUndone(frame, cause)) uncertain = cause
      else if (frame.attempt.hasHadEffect) uncertain ??= cause
      const next = yield* Pull.catchDone(step(clock.currentTimeMillisUnsafe(), error), () => Effect.undefined)
      const left = ownTimeLeft(enclosing, caller)
      const asked = retryAfterOf(error, clock.currentTimeMillisUnsafe())
      const here = Predicate.hasProperty(error, Guessed) ? Math.min(asked, this.rules.maxDelay, left / 2) : asked
      const retryAfter = detourOf(frame.call)?.waitFor(here, Math.min(this.rules.maxDelay, left), nowOn(clock)) ?? here
      if (next === undefined || retryAfter > this.rules.maxDelay) return yield* Effect.failCause(uncertain ?? cause)
      const delayMillis = Math.max(Duration.toMillis(next[1]), yield* spread(retryAfter, left))
      if (delayMillis >= left || !this.spend(frame)) return yield* Effect.failCause(uncertain ?? cause)
      this.totals.retries++
      this.reporter.emit({ _tag: "Retried", compartment: this.reporter.name, attempt: retries, delayMillis, error })
      annotate(caller, "retry.count", retries)
      yield* Effect.sleep(delayMillis)
      if (frame.call?.isHalted === true) return yield* Effect.failCause(uncertain ?? cause)

      frame = this.frameFor(frame.attempt.nextNumber(), caller, enclosing, frame.attempt.isIdempotent)
      const exit = yield* Effect.exit(Effect.suspend(() => runInFrame(work, caller, frame)))
      if (exit._tag === "Success") return this.recovered(exit.value)
      // A rejection would tell the caller that the call never started, although an earlier attempt did.
      const neverStarted = outcomeOf(exit) === "refusedInside" && !frame.hasEmitted && !frame.attempt.hasHadEffect
      if (neverStarted) return yield* Effect.failCause(uncertain ?? cause)
      cause = exit.cause
      if (this.mayRetry(frame, cause, retries)) continue
      return yield* Effect.failCause(seemsUndone(frame, cause) ? uncertain ?? cause : cause)
    }
  }

  private recovered(value: unknown): unknown {
    this.totals.recovered++
    return value
  }

  private spend({ caller, clock }: Frame): boolean {
    if (this.budget?.trySpend(nowOn(clock)) !== false) return true
    this.totals.budgetRefusals++
    this.reporter.emit({ _tag: "BudgetExhausted", compartment: this.reporter.name })
    annotate(caller, "retry.budget_exhausted", true)
    return false
  }

  private explain(byItsError: boolean): void {
    if (this.hasExplained) return
    this.hasExplained = true
    const subject = this.reporter.isNamed ? `A call to ${JSON.stringify(this.reporter.name)}` : "A call"
    const [why, remedy] = byItsError
      ? [
        "its error does not show that it had no effect",
        `have \`classify\` return "unsent" or "throttled" for errors that do`
      ]
      : ["an earlier step of it may have taken effect", "protect each step by itself"]
    this.reporter.log(Effect.logWarning(
      `${subject} was not retried, because ${why}. If it is safe to repeat, set \`idempotent: true\`. ` +
        `Otherwise ${remedy}. This is logged once.`
    ))
  }
}
