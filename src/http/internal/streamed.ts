import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Scope from "effect/Scope"
import type { Elements } from "../../internal/extension/remote.ts"
import { type AnyFiber, clockOf, nowOn } from "../../internal/runtime/clock.ts"
import { hasNoBody } from "./body.ts"
import { BodyClock } from "./BodyClock.ts"
import { Download } from "./Download.ts"
import { type Attempt, attempt, type Exchange, underPolicy } from "./exchange.ts"

/** Error pages and redirects are buffered, since their callers seldom read them. */
export const isStreamed = (response: HttpClientResponse): boolean =>
  response.status === 101 || (response.status < 300 && !hasNoBody(response))

/** Which bodies go to the caller as they arrive, and on what terms. */
export interface Streaming {
  readonly readWithin: number
  /** The caller's, if it has given one. Without it, the exchange ends with its body, its reader or `readWithin`. */
  readonly scope: Scope.Scope | undefined
  readonly wants: (response: HttpClientResponse) => boolean
  /** With it, a timeout bounds the wait for each piece of a body that is read as a Stream, and not the whole. */
  readonly elementsOf?: (attempt: AnyFiber) => Elements
}

type Stop = (exit: Exit.Exit<unknown, unknown>) => Effect.Effect<unknown>

/** It uses a Scope of its own, so that a finished exchange leaves nothing behind in a long-lived one. */
const stopWith = (callers: Scope.Scope, fiber: AnyFiber, stop: Stop): Effect.Effect<void> => {
  const scope = Scope.forkUnsafe(callers)
  return Effect.map(Scope.addFinalizerExit(scope, stop), () => {
    fiber.addObserver(() => Effect.runFork(Scope.close(scope, Exit.void)))
  })
}

/**
 * Runs the policy in a fiber of its own until the body ends, so that every policy sees the whole exchange. The caller
 * goes on at the first good headers, and from then on there is no other attempt.
 */
export const streamed = (exchange: Exchange, { elementsOf, readWithin, scope, wants }: Streaming): Attempt =>
  Effect.uninterruptibleMask((restore) => {
    const head = Deferred.makeUnsafe<HttpClientResponse, unknown>()
    const released = Deferred.makeUnsafe<void>()
    const attempts = new Set<AnyFiber>()
    let download: Download | undefined

    const commit = (response: HttpClientResponse, began: number): Attempt =>
      Effect.withFiber((winner) => {
        const clock = new BodyClock(winner, began)
        download = new Download(response, exchange.maxBodySize, Deferred.await(released), clock, elementsOf?.(winner))
        for (const other of attempts) if (other !== winner) other.interruptUnsafe(winner.id)
        return download.attend(Deferred.succeed(head, download.response), readWithin, exchange.defaultTimeout)
      })
    const work = Effect.withFiber((fiber) => {
      if (download !== undefined) return Effect.interrupt
      attempts.add(fiber)
      const began = nowOn(clockOf(fiber))
      return Effect.onExitPrimitive(
        attempt(exchange, {
          wants,
          take: (response) => commit(response, began),
          reading: (inside) => ({ patience: Effect.sleep(readWithin), elements: elementsOf?.(inside) }),
          scope
        }),
        () => void attempts.delete(fiber)
      )
    })

    const start = Effect.forkDetach(underPolicy(exchange, work, () => download !== undefined), {
      startImmediately: true
    })
    return Effect.flatMap(start, (fiber) => {
      fiber.addObserver((exit) => {
        Deferred.doneUnsafe(released, Exit.void)
        Deferred.doneUnsafe(head, exit)
      })
      const stop: Stop = (exit) => download?.drop(exit) ?? Fiber.interrupt(fiber)
      const response = Effect.onInterrupt(restore(Deferred.await(head)), () => stop(Exit.interrupt()))
      return scope === undefined ? response : Effect.andThen(stopWith(scope, fiber, stop), response)
    })
  })
