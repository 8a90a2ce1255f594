import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import type * as Fiber from "effect/Fiber"

export type AnyFiber = Fiber.Fiber<unknown, unknown>

/** Times closer than a microsecond are equal: a clock cannot sleep for a rounding error. */
export const EPSILON: number = 0.001

/** The clock of every fiber that was given no other. */
export const systemClock: Clock.Clock = Context.get(Context.empty(), Clock.Clock)

export const clockOf = (fiber: AnyFiber): Clock.Clock => fiber.getRef(Clock.Clock)

/**
 * Monotonic milliseconds. Only the difference between two readings of one clock means anything. The system clock's own
 * reading would not follow a test runner's fake timers, although its sleeps do.
 */
export const nowOn = (clock: Clock.Clock): number =>
  clock === systemClock ? performance.now() : Number(clock.monotonicTimeNanosUnsafe()) / 1e6

/** Whether time passes only when a test moves it. */
export const isManual = (clock: Clock.Clock): boolean => "adjust" in clock

export const formatMillis = (millis: number): string =>
  Duration.format(Duration.millis(millis < 1 ? millis : Math.round(millis)))
