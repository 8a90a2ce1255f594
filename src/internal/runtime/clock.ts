import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import type * as Fiber from "effect/Fiber"

export type AnyFiber = Fiber.Fiber<unknown, unknown>

/** Times closer than a microsecond are equal: a clock cannot sleep for a rounding error. */
export const EPSILON: number = 0.001

/** The clock of every fiber that was given no other. */
export const systemClock: Clock.Clock = Context.get(Context.empty(), Clock.Clock)

let knownIn: Context.Context<never> | undefined
let known: Clock.Clock = systemClock

export const clockOf = (fiber: AnyFiber): Clock.Clock => fiber.context === knownIn ? known : fiber.getRef(Clock.Clock)

/** Every policy of a call asks for the clock. Looking it up once, and not for each, saves a tenth of the call. */
export const rememberClock = (fiber: AnyFiber): void => {
  known = clockOf(fiber)
  knownIn = fiber.context
}

/** Lets go of the context, which would keep its services alive. */
export const forgetClock = (): void => {
  knownIn = undefined
  known = systemClock
}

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
