import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type AnyFiber, clockOf, EPSILON, nowOn } from "../../internal/runtime/clock.ts"

/** Divides the time of a streamed response between the server, while the reader waits for it, and the reader. */
export class BodyClock {
  private readonly clock: Clock.Clock
  private readonly began: number
  /** Of the waits that have ended, starting with the one for the headers. */
  private serverMillis: number
  private waits = 0
  private waitingSince = 0

  /** Made at the headers of a request that was sent at `began`. */
  constructor(fiber: AnyFiber, began: number) {
    this.clock = clockOf(fiber)
    this.began = began
    this.serverMillis = nowOn(this.clock) - began
  }

  get isReaderSlower(): boolean {
    return this.serverMillis + this.currentWait < (nowOn(this.clock) - this.began) / 2
  }

  /** Counts a read as one wait for the server, whatever smaller reads it is made of. */
  waitFor<A, E>(read: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.acquireUseRelease(
      Effect.sync(() => {
        if (this.waits++ === 0) this.waitingSince = nowOn(this.clock)
      }),
      () => read,
      () =>
        Effect.sync(() => {
          if (this.waits === 1) this.serverMillis += this.currentWait
          this.waits--
        })
    )
  }

  /** Ends once a single wait has lasted `millis`. */
  untilWaited(millis: number): Effect.Effect<void> {
    return Effect.suspend(() => {
      const left = millis - this.currentWait
      return left < EPSILON ? Effect.void : Effect.flatMap(Effect.sleep(left), () => this.untilWaited(millis))
    })
  }

  private get currentWait(): number {
    return this.waits === 0 ? 0 : nowOn(this.clock) - this.waitingSince
  }
}
