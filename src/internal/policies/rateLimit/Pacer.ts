import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as RateLimiter from "effect/persistence/RateLimiter"
import type { BulkheadError } from "../../admission/BulkheadError.ts"
import { Fifo } from "../../admission/Fifo.ts"
import { Gate } from "../../admission/Gate.ts"
import { annotate, Reporter } from "../../compartment/Reporter.ts"
import { ownTimeLeft } from "../../kernel/deadline.ts"
import type { Drainable } from "../../kernel/drain.ts"
import { CurrentFrame, type Frame, isNoWait } from "../../kernel/Frame.ts"
import { type Guarding, GuardRunner } from "../../kernel/GuardRunner.ts"
import { Refusals } from "../../kernel/Refusals.ts"
import { staged } from "../../kernel/Step.ts"
import { type Decision, type Refusal, refusal, type Ticket } from "../../kernel/Ticket.ts"
import { TimeLimit, TimeoutClock } from "../../kernel/TimeLimit.ts"
import { type AnyFiber, clockOf, EPSILON, nowOn } from "../../runtime/clock.ts"
import { whenOpen } from "../../runtime/fibers.ts"
import type { settings } from "./options.ts"
import { rateLimitRejection, type Reason } from "./RateLimitError.ts"

type Answer = Ticket | Refusal<Reason>

/** How long the store has to answer. Without a limit, a frozen Redis would hang every caller. */
const STORE_TIMEOUT = 1000

const TURN: Ticket = { _tag: "Admit", needs: "nothing" }
const CLOSED: Refusal<Reason> = refusal({ _tag: "Closed" })

/**
 * Gives out a rate limiter's turns. Callers that have to wait stand in line at a gate of one, and only the first asks
 * the store, when its turn is due. No turn is booked ahead, so a waiter that leaves wastes none.
 */
export class Pacer implements Guarding<Reason>, Drainable {
  readonly name: string
  readonly options: typeof settings.Type
  readonly refusals: Refusals<Reason>
  /** Opens as soon as the rate limit closes: it does not follow running work, so it has nothing to wait for. */
  readonly drained: Latch.Latch = Latch.makeUnsafe()
  private readonly turnstile: Gate
  private readonly inLine: GuardRunner<BulkheadError["reason"]>
  private readonly consume: Effect.Effect<unknown, RateLimiter.RateLimiterError | Error>
  private turns = 0
  private waiters = 0
  private storeFailed = false
  /** Before this time the store is known to say no. */
  private nextTurn = -Infinity

  constructor(options: typeof settings.Type, limiter: RateLimiter.RateLimiter, reporter: Reporter) {
    const { algorithm = "token-bucket", limit, queue, window } = options
    const name = this.name = reporter.name
    const silent = new Reporter(name)
    this.options = options
    this.refusals = new Refusals(rateLimitRejection, reporter)
    this.turnstile = new Gate({ limit: 1, queue, admission: (gate) => new Fifo(gate) }, silent)
    this.inLine = new GuardRunner(this.turnstile)
    const request = { key: `effect-bulkhead:v1:rate:{${encodeURIComponent(name)}}`, algorithm, limit, window }
    this.consume = staged(
      new TimeLimit(new TimeoutClock(silent), STORE_TIMEOUT, true, false),
      Effect.suspend(() => limiter.consume(request))
    ) as Pacer["consume"]
  }

  get admitted(): number {
    return this.turns
  }

  get queued(): number {
    return this.waiters
  }

  get isStoreDown(): boolean {
    return this.storeFailed
  }

  decide(caller: AnyFiber, enclosing: Frame | undefined): Decision<Reason> {
    if (this.turnstile.isClosed) return CLOSED
    if (this.waiters > 0 || nowOn(clockOf(caller)) < this.nextTurn - EPSILON) return this.queue(caller, enclosing)
    return after(this.ask(caller), (answer) => answer ?? this.queue(caller, enclosing))
  }

  close(): boolean {
    this.turnstile.close()
    this.drained.openUnsafe()
    return false
  }

  halt(): void {}

  /** Undefined if the store has no turn now. */
  private ask(caller: AnyFiber): Effect.Effect<Answer | undefined> {
    return Effect.match(this.consume, {
      onSuccess: () => {
        this.storeFailed = false
        if (this.turnstile.isClosed) return CLOSED
        this.turns++
        return TURN
      },
      onFailure: (error) => {
        const exceeded = "reason" in error && error.reason._tag === "RateLimitExceeded" ? error.reason : undefined
        this.storeFailed = exceeded === undefined
        if (exceeded === undefined) return refusal({ _tag: "StoreDown", detail: error.message })
        this.nextTurn = nowOn(clockOf(caller)) + Math.max(1, Duration.toMillis(exceeded.retryAfter))
        return undefined
      }
    })
  }

  private queue(caller: AnyFiber, enclosing: Frame | undefined): Decision<Reason> {
    const clock = clockOf(caller)
    const since = nowOn(clock)
    const patience = Math.min(this.options.queue?.maxWait ?? 0, ownTimeLeft(enclosing, caller)) + EPSILON
    const noRoom = this.waiters >= this.turnstile.places.size || isNoWait(enclosing, caller)
    if (noRoom || this.millisUntilTurn(since) > patience) return this.exceeded(since)
    const poll: Effect.Effect<Answer> = Effect.suspend(() => {
      if (this.nextTurn > since + patience) return Effect.succeed(this.exceeded(nowOn(clock)))
      const due = Effect.sleep(Math.max(0, this.nextTurn - nowOn(clock)))
      return Effect.flatMap(Effect.andThen(due, this.ask(caller)), (answer) => answer ? Effect.succeed(answer) : poll)
    })
    const first = staged(this.inLine, Effect.raceFirst(poll, Effect.as(whenOpen(this.drained), CLOSED)))
    const answered = Effect.catch(
      first as Effect.Effect<Answer, BulkheadError>,
      (error) => Effect.succeed(error.reason._tag === "Closed" ? CLOSED : this.exceeded(nowOn(clock)))
    )
    this.waiters++
    const leave = (): void => {
      this.waiters--
      annotate(caller, "rate_limit.wait_ms", nowOn(clock) - since)
    }
    return after(answered, (answer) => (leave(), answer), leave)
  }

  /** When a newcomer would get its turn, if no other process takes one. */
  private millisUntilTurn(now: number): number {
    const { algorithm, limit, window } = this.options
    const ahead = algorithm === "fixed-window"
      ? Math.floor(this.waiters / limit) * window
      : this.waiters * window / limit
    return Math.max(0, this.nextTurn - now) + ahead
  }

  private exceeded(now: number): Refusal<Reason> {
    const retryAfter = Math.max(1, Math.ceil(this.millisUntilTurn(now) - EPSILON))
    const { limit, window } = this.options
    return refusal({ _tag: "Exceeded", limit, windowMillis: window }, Duration.millis(retryAfter))
  }
}

/** Decides once `effect` has its value. That runs outside the caller's frames, as asking the store is not its work. */
const after = <A>(
  effect: Effect.Effect<A>,
  next: (value: A) => Decision<Reason>,
  cancel?: () => void
): Decision<Reason> => {
  let value: A
  const until = Effect.updateContext<A, never, never, never>(
    Effect.map(effect, (result) => value = result),
    (context) => CurrentFrame.hide(context)
  )
  return { _tag: "Wait", until, next: () => next(value), cancel: () => cancel?.() }
}
