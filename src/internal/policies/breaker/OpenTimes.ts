import type * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Pull from "effect/Pull"
import * as Schedule from "effect/Schedule"

type Step = (now: number, input: unknown) => Pull.Pull<[unknown, Duration.Duration], never, unknown>

/** How long each opening in a row lasts. A Schedule that has ended leaves its last delay in force. */
export class OpenTimes {
  private readonly schedule: Schedule.Schedule<unknown>
  private readonly context: Context.Context<never>
  private step: Step | undefined = undefined

  constructor(schedule: Schedule.Schedule<unknown>, context: Context.Context<never>) {
    this.schedule = schedule
    this.context = context
  }

  /** Calls `use` at once, unless the Schedule has to wait for its answer. */
  next(clock: Clock.Clock, use: (millis: number) => void): void {
    const started = this.step === undefined ? Schedule.toStep(this.schedule) : Effect.succeed(this.step)
    Effect.runForkWith(this.context)(started.pipe(
      Effect.flatMap((step) => (this.step = step)(clock.currentTimeMillisUnsafe(), undefined)),
      // With no time at all, every pending probe would count as silent, and the probes would have no bound.
      Effect.map(([, delay]) => use(Math.max(1, Duration.toMillis(delay)))),
      Effect.ignore
    ))
  }
}
