import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as RateLimiter from "effect/persistence/RateLimiter"
import { BulkheadError } from "../../admission/BulkheadError.ts"
import { withPermit } from "../../admission/enter.ts"
import { Fifo } from "../../admission/Fifo.ts"
import { Gate } from "../../admission/Gate.ts"
import { PLAIN } from "../../admission/Permit.ts"
import { annotate, Reporter } from "../../compartment/Reporter.ts"
import { beginWait, endWait, frameOf, isImpatient, isOverdue, timeLeft } from "../../kernel/Frame.ts"
import { build } from "../../kernel/rejection.ts"
import { TimeLimit } from "../../kernel/TimeLimit.ts"
import type * as Options from "../../options/policies.ts"
import { type AnyFiber, clockOf, EPSILON, nowOn } from "../../runtime/clock.ts"
import { staged } from "../../runtime/Staged.ts"
import { RateLimitError } from "./RateLimitError.ts"

type PacerOptions = typeof Options.namedRateLimit.Type
type Reason = RateLimitError["reason"]

/** A frozen Redis never answers. */
const STORE_TIMEOUT = 1000

/**
 * Gives out a rate limiter's turns. Callers that have to wait stand in line at a gate of one, and only the first asks
 * the store, when its turn is due. No turn is booked ahead, so a waiter that leaves wastes none.
 */
export class Pacer {
  readonly options: PacerOptions
  readonly turnstile: Gate
  readonly rejections: Record<Reason["_tag"], number> = { Exceeded: 0, StoreDown: 0, Closed: 0 }
  admitted = 0
  queued = 0
  storeDown = false
  private readonly reporter: Reporter
  private readonly consume: Effect.Effect<unknown, RateLimiter.RateLimiterError | Error>
  private readonly closed = Latch.makeUnsafe()
  /** Before this time the store is known to say no. */
  private nextTurn = -Infinity

  constructor(options: PacerOptions, limiter: RateLimiter.RateLimiter, reporter: Reporter) {
    const { algorithm = "token-bucket", limit, name, queue, window } = options
    this.options = options
    this.reporter = reporter
    this.turnstile = new Gate({ limit: 1, queue }, new Reporter(name), (gate) => new Fifo(gate))
    const request = { key: `effect-bulkhead:v1:rate:{${encodeURIComponent(name)}}`, algorithm, limit, window }
    this.consume = staged(
      new TimeLimit(STORE_TIMEOUT, true),
      Effect.suspend(() => limiter.consume(request))
    ) as Pacer["consume"]
  }

  readonly takeTurn: Effect.Effect<void, RateLimitError> = Effect.withFiber((fiber) => {
    if (this.turnstile.closed) return this.refuse(fiber, { _tag: "Closed" })
    if (this.queued > 0 || nowOn(clockOf(fiber)) < this.nextTurn - EPSILON) return this.wait(fiber)
    return Effect.flatMap(this.ask(fiber), (granted) => granted ? Effect.void : this.wait(fiber))
  })

  private ask(caller: AnyFiber): Effect.Effect<boolean, RateLimitError> {
    return Effect.matchEffect(this.consume, {
      onSuccess: () => {
        this.storeDown = false
        this.admitted++
        return Effect.succeed(true)
      },
      onFailure: (error) => {
        if (!("reason" in error) || error.reason._tag !== "RateLimitExceeded") {
          if (isOverdue(frameOf(caller))) return this.exceeded(caller)
          this.storeDown = true
          return this.refuse(caller, { _tag: "StoreDown", detail: error.message })
        }
        this.storeDown = false
        this.nextTurn = nowOn(clockOf(caller)) + Math.max(1, Duration.toMillis(error.reason.retryAfter))
        return Effect.succeed(false)
      }
    })
  }

  /** When a caller would get its turn with `ahead` others before it, if no other process takes one. */
  private millisUntilTurn(now: number, ahead: number): number {
    const { algorithm, limit, window } = this.options
    const turns = algorithm === "fixed-window" ? Math.floor(ahead / limit) * window : ahead * window / limit
    return Math.max(0, this.nextTurn - now) + turns
  }

  private wait(caller: AnyFiber): Effect.Effect<void, RateLimitError> {
    return Effect.uninterruptibleMask((restore) => {
      const clock = clockOf(caller)
      const frame = frameOf(caller)
      const since = nowOn(clock)
      const patience = Math.min(this.options.queue?.maxWait ?? 0, timeLeft(frame)) + EPSILON
      const noRoom = this.queued >= this.turnstile.queueSize || isImpatient(frame)
      if (noRoom || this.millisUntilTurn(since, this.queued) > patience) return this.exceeded(caller)
      const poll: Effect.Effect<void, RateLimitError> = Effect.suspend(() => {
        if (this.nextTurn > since + patience) return this.exceeded(caller)
        const due = Effect.sleep(Math.max(0, this.nextTurn - nowOn(clock)))
        return Effect.flatMap(Effect.andThen(due, this.ask(caller)), (granted) => granted ? Effect.void : poll)
      })
      const inLine = Effect.catch(
        withPermit(this.turnstile, PLAIN, Effect.raceFirst(poll, this.closing(caller))),
        (error) =>
          !(error instanceof BulkheadError)
            ? Effect.fail(error)
            : error.reason._tag === "Closed"
            ? this.refuse(caller, { _tag: "Closed" })
            : this.exceeded(caller)
      )
      this.queued++
      beginWait(frame, since)
      return Effect.onExitPrimitive(restore(inLine), () => {
        const now = nowOn(clock)
        this.queued--
        endWait(frame, now)
        annotate(caller, "rate_limit.wait_ms", now - since)
        return undefined
      })
    })
  }

  private closing(caller: AnyFiber): Effect.Effect<never, RateLimitError> {
    return Effect.flatMap(this.closed.await, () => this.refuse(caller, { _tag: "Closed" }))
  }

  close(): void {
    this.turnstile.close()
    this.closed.openUnsafe()
  }

  private exceeded(caller: AnyFiber): Effect.Effect<never, RateLimitError> {
    const retryAfter = Math.max(1, Math.ceil(this.millisUntilTurn(nowOn(clockOf(caller)), this.queued) - EPSILON))
    const { limit, window } = this.options
    return this.refuse(caller, { _tag: "Exceeded", limit, windowMillis: window }, Duration.millis(retryAfter))
  }

  private refuse(
    caller: AnyFiber,
    reason: Reason,
    retryAfter?: Duration.Duration
  ): Effect.Effect<never, RateLimitError> {
    const error = build(RateLimitError, "RateLimitError", this.reporter.name, reason, retryAfter)
    if (!isImpatient(frameOf(caller))) {
      this.rejections[reason._tag]++
      this.reporter.rejected(caller, error)
    }
    return Effect.fail(error)
  }
}
