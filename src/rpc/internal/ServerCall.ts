import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as ErrorReporter from "effect/ErrorReporter"
import { Repeat, timeLeft } from "../../internal/extension/calls.ts"
import { failureOf, fromHandler } from "../../internal/extension/errors.ts"
import {
  type Apply,
  type Elements,
  errorsOf,
  followsTrouble,
  isTimeout,
  OnSpent
} from "../../internal/extension/remote.ts"
import { type AnyFiber, clockOf } from "../../internal/runtime/clock.ts"
import { safeCause } from "../../internal/runtime/secrets.ts"
import { isRejection } from "../../Rejection.ts"
import { RefusedError, UnfinishedError } from "./contract.ts"
import { CurrentSending, Sending } from "./Sending.ts"

type Handler = Effect.Effect<unknown, unknown, unknown>

/** Passes through a policy as a success, so that bad requests and slow readers cannot open a breaker. */
class NoFault {
  readonly cause: Cause.Cause<unknown>

  constructor(cause: Cause.Cause<unknown>) {
    this.cause = cause
  }
}

/** For a refusal that gives no time. It is made once, as a stack trace costs most just when the server is overloaded. */
const refusedBriefly = new RefusedError({ retryAfter: Duration.millis(100) })

const refusedFor = (error: unknown): RefusedError =>
  isRejection(error) && error.retryAfter !== undefined && Duration.isFinite(error.retryAfter)
    ? Object.assign(Object.create(RefusedError.prototype), { _tag: refusedBriefly._tag, retryAfter: error.retryAfter })
    : refusedBriefly

/** Another server's `RefusedError` must not go on as it is: this handler has run. */
const isRefusal = (error: unknown): boolean => isRejection(error) || error instanceof RefusedError

/** What a streamed answer needs. */
export interface Streaming {
  readonly elementsOf: (fiber: AnyFiber) => Elements
  readonly sendTimeoutOf: (fiber: AnyFiber) => number
}

/** One call on the server: it runs the handler at most once, and tells the client whether it did. */
export class ServerCall {
  private started = false
  private spent = false

  run(handler: Handler, policy: Apply, streaming: Streaming | undefined): Handler {
    const work = Effect.withFiber((fiber) => this.start(handler, fiber, streaming))
    return Effect.matchCauseEffect(Effect.provideService(policy(work), Repeat, "never"), {
      onSuccess: (answer) => answer instanceof NoFault ? Effect.failCause(answer.cause) : Effect.succeed(answer),
      onFailure: (cause) => this.explain(cause)
    })
  }

  private start(handler: Handler, fiber: AnyFiber, streaming: Streaming | undefined): Handler {
    // A user's own policy may repeat its work whatever `Repeat` says.
    if (this.started) return Effect.fail(this.unfinished("Failed"))
    // On a crowded event loop, a deadline's timer can come after the handler's turn.
    if (timeLeft(fiber) <= 0) return Effect.fail(new Cause.TimeoutError("The call's deadline has passed"))
    this.started = true
    // A Scope of its own, so that its finalizers run while the permit is held.
    let work = Effect.catchCause(Effect.scoped(handler), (cause) => this.judge(cause, fiber))
    let context = fiber.context.pipe(Context.add(Repeat, undefined), Context.add(OnSpent, () => this.spent = true))
    if (streaming !== undefined) {
      const sending = new Sending(streaming.elementsOf(fiber), clockOf(fiber))
      const cutOff = () => new NoFault(Cause.fail(this.unfinished("Timeout")))
      context = Context.add(context, CurrentSending, sending)
      work = Effect.raceFirst(work, Effect.map(sending.untilStalled(streaming.sendTimeoutOf(fiber)), cutOff))
    }
    return Effect.updateContext(work, () => context as Context.Context<unknown>)
  }

  /** What the policy is told about a handler that failed. */
  private judge(cause: Cause.Cause<unknown>, fiber: AnyFiber): Handler {
    const errors = errorsOf(cause)
    // A refusal counts against no breaker, even after `Effect.orDie`.
    if (errors.length > 0 && errors.every(isRefusal)) return Effect.fail(errors[0])
    const failure = failureOf(cause)
    // Spent retries and open circuits prove nothing here: the handler may have done without that dependency.
    return failure === undefined || followsTrouble(fiber, failure.error)
      ? Effect.failCause(fromHandler(cause))
      : Effect.succeed(new NoFault(cause))
  }

  /** What the client is told. */
  private explain(cause: Cause.Cause<unknown>): Handler {
    const errors = errorsOf(cause)
    if (errors.every((error) => isRefusal(error) || isTimeout(error))) {
      if (!this.started) return Effect.fail(refusedFor(errors[0]))
      const further = errors.find((error) => error instanceof UnfinishedError)
      this.spent ||= further?.shouldRetry === false
      const reason = errors.length === 0 ? "Failed" : errors.every(isRefusal) ? "Refused" : "Timeout"
      return Effect.fail(this.unfinished(further?.reason ?? reason))
    }
    const unfinished = Effect.failSync(() => this.unfinished("Failed"))
    // Rpc's answers have no headers, so the handler's own error goes with a second one that says what it means.
    if (!Cause.hasDies(cause)) return Effect.failCause(Cause.combine(cause, Cause.fail(this.unfinished("Failed"))))
    // A defect travels alone, so one that must not be retried stays here.
    return this.spent
      ? Effect.andThen(Effect.andThen(Effect.logError(safeCause(cause)), ErrorReporter.report(cause)), unfinished)
      : Effect.failCause(cause)
  }

  private unfinished(reason: UnfinishedError["reason"]): UnfinishedError {
    return new UnfinishedError({ reason, shouldRetry: !this.spent })
  }
}
