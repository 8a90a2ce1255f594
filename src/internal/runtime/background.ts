import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { systemClock } from "./clock.ts"

/** `setTimeout` fires at once for anything longer. */
const MAX_DELAY = 2 ** 31 - 1

/** Waits in real time. Unlike `Effect.sleep`, it lets a process that has nothing else to do exit. */
export const pause = (millis: number): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const rest = () => resume(millis > MAX_DELAY ? pause(millis - MAX_DELAY) : Effect.void)
    const timer: { unref?: () => void } & ReturnType<typeof setTimeout> = setTimeout(rest, Math.min(millis, MAX_DELAY))
    timer.unref?.()
    return Effect.sync(() => clearTimeout(timer))
  })

/** `pause`, but it follows a test's clock. */
export const sleepInBackground = (millis: number): Effect.Effect<void> =>
  Clock.clockWith((clock) => clock === systemClock ? pause(millis) : clock.sleep(Duration.millis(millis)))
