import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import { holdAbandoned, holdServing, Repeat, unenforcedWithin } from "../../../internal/extension/calls.ts"
import { Blameless } from "../../../internal/extension/errors.ts"
import type { AnyFiber } from "../../../internal/runtime/clock.ts"
import { isFault } from "../answer.ts"
import type { Crowding } from "../Crowding.ts"
import { isIdempotentMethod } from "../idempotence.ts"
import { watchPipelinedResponse } from "../pipelining.ts"
import { answerProblem, unfinished } from "../problems.ts"
import type { Apply } from "../source.ts"
import { runHandler } from "./context.ts"
import { Handling, type Limits } from "./Handling.ts"
import { Reply } from "./Reply.ts"

/** What the requests through one middleware share. */
export interface Route {
  readonly crowding: Crowding
  readonly limits: Limits
}

/** Tells a breaker of a 5xx. The client has the handler's own response by then. */
class HandlerFault extends Data.TaggedError("HandlerFault")<{ readonly message: string }> {}

/** The responses that are a middleware's refusals. One full route must not open the breaker of the app around it. */
const refusals = new WeakSet<object>()

const outcomeOf = ({ raw }: Reply): Effect.Effect<void, HandlerFault> => {
  if (!isFault(raw.statusCode)) return Effect.void
  const fault = new HandlerFault({ message: `The handler answered ${raw.statusCode}` })
  return Effect.fail(refusals.has(raw) ? Object.assign(fault, { [Blameless]: true }) : fault)
}

/** One request, from the middleware to the end of its handler. */
class Exchange {
  private readonly reply: Reply
  private readonly route: Route
  private readonly next: (error?: Error) => void
  private handling: Handling | undefined = undefined

  constructor(reply: Reply, route: Route, next: (error?: Error) => void) {
    this.reply = reply
    this.route = route
    this.next = next
  }

  /** The work that the policy sees. It lasts until the response has its status, and holds the permits after that. */
  workFor(caller: AnyFiber): Effect.Effect<void, HandlerFault | Cause.TimeoutError> {
    const { crowding, limits } = this.route
    const unenforced = unenforcedWithin(caller)
    return Effect.withFiber((fiber) =>
      crowding.before(
        fiber,
        () => this.handle(fiber, unenforced(fiber) ? { ...limits, sendTimeout: Infinity } : limits)
      )
    )
  }

  onClose(fiber: AnyFiber): void {
    if (this.handling?.hasEnded === true) return
    fiber.interruptUnsafe()
    this.handling?.onClose()
  }

  /** Answers the client, unless the handler has or the client has gone. */
  onFailure(cause: Cause.Cause<unknown>): Effect.Effect<void> {
    const { handling, reply } = this
    if (reply.raw.headersSent || reply.isClientGone || handling?.hasEnded === true) return Effect.void
    const send = (answer: HttpServerResponse): void => {
      if (handling !== undefined) return handling.takeOver(answer)
      refusals.add(reply.raw)
      reply.refuse(answer)
    }
    return Effect.matchCause(
      answerProblem(cause, handling === undefined || isIdempotentMethod(reply.raw.req.method!)),
      {
        onSuccess: send,
        onFailure: () =>
          handling === undefined && !Cause.hasInterruptsOnly(cause)
            ? this.next(Cause.squash(cause) as Error)
            : send(unfinished)
      }
    )
  }

  private handle(fiber: AnyFiber, limits: Limits): Effect.Effect<void, HandlerFault> {
    return Effect.callback((resume) => {
      const handling = this.handling = new Handling(this.reply, fiber, limits)
      const keep = (hold: { release(): void }): void => {
        if (handling.hasEnded) hold.release()
        else handling.onEnd = () => hold.release()
      }
      const timed = this.route.crowding.time(fiber)
      let isAwaited = true
      let isStarting = true
      const conclude = (): void => {
        if (!isAwaited) return
        if (!handling.hasEnded) keep(holdServing(fiber))
        timed?.()
        resume(outcomeOf(this.reply))
      }
      // Not at once: the permit would start the next handler in the middle of this one.
      handling.onAnswer = () => isStarting || queueMicrotask(conclude)
      runHandler(fiber, handling, this.next)
      isStarting = false
      if (handling.onAnswer === undefined) conclude()
      return Effect.sync(() => {
        isAwaited = false
        if (handling.onEnd === undefined) keep(holdAbandoned(fiber))
      })
    })
  }
}

/** Runs the rest of a request, which `next` starts, under its policy. */
export const serve = (
  run: (effect: Effect.Effect<void>) => AnyFiber,
  policy: () => Apply,
  route: Route,
  response: object,
  next: (error?: Error) => void
): void => {
  const reply = new Reply(response)
  if (reply.isClientGone) return
  route.crowding.arrived()
  const exchange = new Exchange(reply, route, next)
  const guarded = Effect.provideService(
    Effect.withFiber((caller) => policy()(exchange.workFor(caller))),
    Repeat,
    "never"
  )
  const fiber = run(Effect.catchCause(guarded, (cause) => exchange.onFailure(cause)))
  if (reply.raw.writableEnded) return
  reply.raw.on("close", () => exchange.onClose(fiber))
  watchPipelinedResponse(reply.raw as never)
}
