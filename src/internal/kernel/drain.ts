import * as Effect from "effect/Effect"
import type * as Latch from "effect/Latch"
import { type AnyFiber, clockOf, isManual, nowOn } from "../runtime/clock.ts"
import { whenOpen } from "../runtime/fibers.ts"
import type { Frame } from "./Frame.ts"

/** With the 20 seconds of Effect's HTTP server, this fits a usual 30-second shutdown. */
export const DEFAULT_DRAIN = 5_000

export interface Owner {
  accepts(enclosing: Frame | undefined): boolean
}

export interface Drainable {
  /** Opens once it is closed and nothing runs. */
  readonly drained: Latch.Latch
  /** From now on it is open only to the calls that `owner` accepts, which lets a dependency finish its own. */
  belongTo?(owner: Owner): void
  /** Refuses new calls. Returns whether there is anything to wait for. */
  close(): boolean
  /** Stops what still runs, but for the work that `drainer` itself is inside. */
  halt(drainer: AnyFiber): void
}

/**
 * Closes each target in turn and waits for its work, all within one time. Then it stops what is left, without waiting
 * again. Running it twice does not extend the time. Under a test clock the default is zero, since nobody moves that
 * clock while the test's scope closes.
 */
export const makeDrain = (targets: ReadonlyArray<Drainable>, millis: () => number | undefined): Effect.Effect<void> => {
  let until: number | undefined
  return Effect.withFiber((fiber) => {
    const clock = clockOf(fiber)
    const end = until ??= nowOn(clock) + (millis() ?? (isManual(clock) ? 0 : DEFAULT_DRAIN))
    const waitFor = (target: Drainable) =>
      Effect.suspend(() => {
        const left = end - nowOn(clock)
        return target.close() && left > 0 ? Effect.timeoutOption(whenOpen(target.drained), left) : Effect.void
      })
    return Effect.map(Effect.forEach(targets, waitFor), () => targets.forEach((target) => target.halt(fiber)))
  })
}
