import type * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Pull from "effect/Pull"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import type { Kind } from "../../compartment/Registry.ts"
import { annotate, type Reporter } from "../../compartment/Reporter.ts"
import { counter } from "../../compartment/series.ts"
import { type Budget, budgetFrom } from "../../kernel/Budget.ts"
import { frameOf, timeLeft } from "../../kernel/Frame.ts"
import { failureOf, outcomeOf, wasCutShort } from "../../kernel/outcome.ts"
import { isRejection } from "../../kernel/rejection.ts"
import { repeatOf } from "../../kernel/Repeat.ts"
import { parseMillis } from "../../options/parse.ts"
import type * as Options from "../../options/policies.ts"
import { type AnyFiber, clockOf, nowOn } from "../../runtime/clock.ts"
import { enter, type Stage } from "../../runtime/Staged.ts"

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

const retryAfterOf = (error: unknown): number =>
  (Predicate.hasProperty(error, "retryAfter") ? parseMillis(error.retryAfter) : undefined) ?? 0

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

  constructor(options: typeof Options.namedRetry.Type, reporter: Reporter) {
    const { budget, counts } = budgetFrom(options.budget, options.times ?? 0)
    this.budget = budget
    this.countsCalls = counts
    this.times = options.times ?? (options.schedule === undefined ? 2 : Infinity)
    this.maxDelay = options.maxDelay ?? 10_000
    this.schedule = options.schedule ?? backoff(options.baseDelay ?? 100, this.maxDelay)
    this.while = options.while
    this.reporter = reporter
  }

  /** A call that succeeds pays for one count and one handler. The Schedule starts at the first failure. */
  stage(idempotent: boolean): Stage {
    return {
      enter: (work, fiber) => {
        if (this.countsCalls) this.budget!.recordCall(nowOn(clockOf(fiber)))
        return Effect.catchCause(enter(work, fiber), (cause) =>
          this.retryable(fiber, cause, idempotent) === undefined
            ? Effect.failCause(cause)
            : Effect.gen(() => this.again(fiber, work, cause, idempotent)))
      }
    }
  }

  private retryable<E>(fiber: AnyFiber, cause: Cause.Cause<E>, idempotent: boolean): Cause.Fail<E> | undefined {
    const failure = failureOf(cause)
    if (failure === undefined || isRejection(failure.error)) return undefined
    const repeat = repeatOf(fiber)
    // An attempt that was cut short may still succeed, so only an idempotent one can be sent again.
    const unsafe = repeat === "never" || (wasCutShort(failure.error) && !idempotent && repeat !== "safe")
    return unsafe ? undefined : failure
  }

  private *again<A, E, R>(
    fiber: AnyFiber,
    work: Effect.Effect<A, E, R>,
    cause: Cause.Cause<E>,
    idempotent: boolean
  ): Effect.fn.Return<A, E, R> {
    const clock = clockOf(fiber)
    const step = yield* Schedule.toStep(this.schedule)
    for (let attempt = 1; attempt <= this.times; attempt++) {
      const failure = this.retryable(fiber, cause, idempotent)
      if (failure === undefined || (this.while !== undefined && !this.while(failure.error))) break
      const { error } = failure
      const next = yield* Pull.catchDone(step(clock.currentTimeMillisUnsafe(), error), () => Effect.undefined)
      const retryAfter = retryAfterOf(error)
      if (next === undefined || retryAfter > this.maxDelay) break
      const delayMillis = Math.max(Duration.toMillis(next[1]), retryAfter)
      if (delayMillis >= timeLeft(frameOf(fiber)) || !this.spend(fiber)) break
      this.retries++
      this.reporter.emit({ _tag: "Retried", compartment: this.reporter.name, attempt, delayMillis, error })
      annotate(fiber, "retry.count", attempt)
      yield* Effect.sleep(delayMillis)
      const exit = yield* Effect.exit(work)
      if (exit._tag === "Success") return exit.value
      // A rejection says that the call never started, and an earlier attempt did.
      if (outcomeOf(exit) === "refusedInside") break
      cause = exit.cause
    }
    return yield* Effect.failCause(cause)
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
