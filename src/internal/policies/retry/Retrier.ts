import type * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import { Classifier, thrownBy } from "../../compartment/Classifier.ts"
import type { Kind } from "../../compartment/Registry.ts"
import { annotate, type Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { Attempt } from "../../kernel/Attempt.ts"
import { type Budget, budgetFrom } from "../../kernel/Budget.ts"
import { asAttempt } from "../../kernel/execution.ts"
import { frameOf, timeLeft } from "../../kernel/Frame.ts"
import { retryAfterOf } from "../../kernel/knownErrors.ts"
import { failureOf, outcomeOf } from "../../kernel/outcome.ts"
import { isRejection } from "../../kernel/rejection.ts"
import { repeatOf } from "../../kernel/Repeat.ts"
import type * as Options from "../../options/policies.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import { type Stage } from "../../runtime/Staged.ts"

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

export class Retrier {
  readonly budget: Budget | undefined
  retries = 0
  budgetRefusals = 0
  private readonly countsCalls: boolean
  private readonly times: number
  private readonly maxDelay: number
  private readonly schedule: Schedule.Schedule<unknown>
  private readonly while: ((error: unknown) => boolean) | undefined
  private readonly reporter: Reporter
  private readonly classifier: Classifier

  constructor(options: typeof Options.namedRetry.Type, reporter: Reporter) {
    const { budget, counts } = budgetFrom(options.budget, options.times ?? 0)
    this.budget = budget
    this.countsCalls = counts
    this.times = options.times ?? (options.schedule === undefined ? 2 : Infinity)
    this.maxDelay = options.maxDelay ?? 10_000
    this.schedule = options.schedule ?? backoff(options.baseDelay ?? 100, this.maxDelay)
    this.while = options.while
    this.classifier = new Classifier(options)
    this.reporter = reporter
  }

  /** A call that succeeds pays for one count and one handler. The Schedule starts at the first failure. */
  stage(idempotent: boolean): Stage {
    return {
      enter: (work, fiber) => {
        if (this.countsCalls) this.budget!.recordCall(nowOn(clockOf(fiber)))
        const first = new Attempt(this.classifier, 0, frameOf(fiber)?.attempt)
        return Effect.catchCause(
          asAttempt(work, first),
          (cause) => Effect.gen(() => this.again(fiber, work, cause, first, idempotent))
        )
      }
    }
  }

  private mayRepeat(fiber: AnyFiber, attempt: Attempt, error: unknown, idempotent: boolean): boolean {
    const repeat = repeatOf(fiber) ?? (idempotent ? "sequentially" : "withoutEffect")
    if (repeat === "never" || isRejection(error) || attempt.verdictOn(error) === "answer") return false
    if (this.while !== undefined && !this.while(thrownBy(error))) return false
    return repeat !== "withoutEffect" || attempt.hadNoEffect(error)
  }

  private *again<A, E, R>(
    fiber: AnyFiber,
    work: Effect.Effect<A, E, R>,
    cause: Cause.Cause<E>,
    attempt: Attempt,
    idempotent: boolean
  ): Effect.fn.Return<A, E, R> {
    const clock = clockOf(fiber)
    const step = yield* Schedule.toStep(this.schedule)
    let uncertain: Cause.Cause<E> | undefined
    while (true) {
      const failure = failureOf(cause)
      if (failure === undefined) return yield* Effect.failCause(cause)
      const { error } = failure
      const verdict = attempt.verdictOn(error)
      if (verdict === "failure" || verdict === "answer") uncertain = cause
      if (attempt.number >= this.times || !this.mayRepeat(fiber, attempt, error, idempotent)) break
      const next = yield* Pull.catchDone(step(clock.currentTimeMillisUnsafe(), error), () => Effect.undefined)
      const retryAfter = retryAfterOf(error)
      if (next === undefined || retryAfter > this.maxDelay) break
      const left = timeLeft(frameOf(fiber))
      const spread = retryAfter === 0
        ? 0
        : (yield* Random.next) * Math.max(0, Math.min(retryAfter, left - retryAfter)) / 2
      const delayMillis = Math.max(Duration.toMillis(next[1]), retryAfter + spread)
      if (delayMillis >= left || !this.spend(fiber)) break
      attempt = new Attempt(this.classifier, attempt.number + 1, frameOf(fiber)?.attempt)
      this.retries++
      this.reporter.emit({
        _tag: "Retried",
        compartment: this.reporter.name,
        attempt: attempt.number,
        delayMillis,
        error
      })
      annotate(fiber, "retry.count", attempt.number)
      yield* Effect.sleep(delayMillis)
      const exit = yield* Effect.exit(asAttempt(work, attempt))
      if (exit._tag === "Success") return exit.value
      // A rejection says that the call never started, and an earlier attempt did.
      if (outcomeOf(exit) === "refusedInside") break
      cause = exit.cause
    }
    return yield* Effect.failCause(uncertain ?? cause)
  }

  private spend(fiber: AnyFiber): boolean {
    if (this.budget?.trySpend(nowOn(clockOf(fiber))) !== false) return true
    this.budgetRefusals++
    this.reporter.emit({ _tag: "BudgetExhausted", compartment: this.reporter.name })
    annotate(fiber, "retry.budget_exhausted", true)
    return false
  }
}

export const retryKind: Kind<Retrier> = {
  id: "retry",
  series: () => [
    counter("retry.attempts", "Retries scheduled", (retrier) => retrier.retries),
    counter("retry.budget.refusals", "Retries that the budget refused", (retrier) => retrier.budgetRefusals)
  ]
}
