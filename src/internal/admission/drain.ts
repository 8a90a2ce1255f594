import * as Effect from "effect/Effect"
import { type Frame, frameOf, isInside } from "../kernel/Frame.ts"
import { clockOf, isManual, nowOn } from "../runtime/clock.ts"
import type { Gate } from "./Gate.ts"

/** With the 20 seconds of Effect's HTTP server, this fits a usual 30-second shutdown. */
export const DEFAULT_DRAIN = 5_000

/**
 * Closes the gate, waits for running work and then interrupts it, without waiting again. Running it twice does not
 * extend the time. Under a test clock the default is zero, since nobody moves that clock while the test's scope closes.
 */
export const makeDrain = (gate: Gate, millis: number | undefined): Effect.Effect<void> => {
  let until: number | undefined
  return Effect.withFiber((fiber) => {
    const clock = clockOf(fiber)
    const now = nowOn(clock)
    until ??= now + (millis ?? (isManual(clock) ? 0 : DEFAULT_DRAIN))
    gate.close()
    const finish = Effect.sync(() => halt(gate, frameOf(fiber)))
    if (gate.capacity.held === 0 || until <= now) return finish
    return Effect.andThen(Effect.timeoutOption(gate.drained.await, until - now), finish)
  })
}

const halt = (gate: Gate, drainer: Frame | undefined): void => {
  gate.halted = true
  for (const permit of gate.holders.toArray()) {
    // The timer that would report the work as stuck must not keep the process alive.
    permit.timer?.cancel()
    if (permit.frame !== undefined && !isInside(drainer, permit.frame)) permit.frame.interrupt()
  }
}
