import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import { ownTimeLeft, timeLeft } from "../kernel/deadline.ts"
import { frameOf } from "../kernel/Frame.ts"
import { infoOf } from "../kernel/info.ts"
import { type AnyFiber, clockOf, EPSILON, nowOn } from "../runtime/clock.ts"
import { type Headers, write } from "./headers.ts"

/** Long enough for a timer that is due to fire. */
const SETTLE_MILLIS = 20

const now = (fiber: AnyFiber): number => nowOn(clockOf(fiber))

/**
 * Gives each attempt of one call the headers for its deadline, priority and key.
 *
 * A fiber inherits deadlines from the fiber that forked it, but may be doing work that many callers share, as a Cache's
 * lookup does. The first of them must not cut that short. So an inherited deadline is sent only with a request that can
 * be sent again.
 */
export class Outgoing {
  private readonly headers: Headers
  private readonly callersDeadline: number

  /** Made outside the call's policies. `headers` are those that the request has already. */
  constructor(caller: AnyFiber, headers: Headers) {
    this.headers = headers
    this.callersDeadline = now(caller) + ownTimeLeft(frameOf(caller), caller)
  }

  /** For a request that is sent once. */
  headersFor(fiber: AnyFiber, millis: number = this.ownTimeLeft(fiber)): Record<string, string> {
    return write(this.headers, millis, infoOf(fiber, frameOf(fiber)))
  }

  /** For a request that is safe to repeat. If an inherited deadline ends it and this fiber lives on, it is sent again. */
  repeatable<A, E, R>(
    fiber: AnyFiber,
    send: (headers: Record<string, string>) => Effect.Effect<A, E, R>,
    hasFailed: (exit: Exit.Exit<A, E>) => boolean
  ): Effect.Effect<A, E, R> {
    const left = () => timeLeft(frameOf(fiber))
    const own = this.ownTimeLeft(fiber)
    const millis = left()
    const first = send(this.headersFor(fiber, millis))
    if (millis > own - 1) return first
    const inherited = now(fiber) + millis
    return Effect.flatMap(
      Effect.exit(first),
      (exit) =>
        now(fiber) < inherited - EPSILON || !hasFailed(exit) ? exit : Effect.flatMap(
          left() < EPSILON ? Effect.sleep(SETTLE_MILLIS) : Effect.void,
          () => left() < EPSILON ? exit : send(this.headersFor(fiber))
        )
    )
  }

  private ownTimeLeft(fiber: AnyFiber): number {
    return Math.min(ownTimeLeft(frameOf(fiber), fiber), this.callersDeadline - now(fiber))
  }
}
