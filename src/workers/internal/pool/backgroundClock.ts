import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"

/** The longest delay that `setTimeout` takes. */
const MAX_DELAY = 2 ** 31 - 1

/** Workers start and stop in real time, also under TestClock, and an idle pool's timers keep no process alive. */
export const backgroundClock: Clock.Clock = Object.assign(Object.create(Clock.Clock.defaultValue()), {
  sleep: (duration: Duration.Duration) =>
    Effect.callback<void>((resume) => {
      const timer = setTimeout(() => resume(Effect.void), Math.min(Duration.toMillis(duration), MAX_DELAY)).unref()
      return Effect.sync(() => clearTimeout(timer))
    })
})
