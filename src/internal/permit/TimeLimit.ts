import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { annotate, type Reporter } from "../telemetry/Reporter.ts"
import { clockOf, formatMillis, nowOn } from "../time/clock.ts"
import { Timers } from "../time/Timers.ts"
import { Call } from "./Call.ts"
import { frameOf, isOverdue } from "./Frame.ts"

/** The duration and the shared timer behind one `Timeout`. */
export class TimeLimit {
  readonly millis: number
  readonly abandon: boolean
  readonly timers: Timers<Call> = new Timers((call) => this.expire(call))
  timeouts = 0
  private readonly reporter: Reporter | undefined
  private readonly message: string

  constructor(millis: number, abandon: boolean, reporter?: Reporter) {
    this.millis = millis
    this.abandon = abandon
    this.reporter = reporter
    const subject = reporter?.isNamed === true ? `Call to ${JSON.stringify(reporter.name)}` : "Call"
    this.message = `${subject} timed out after ${formatMillis(millis)}`
  }

  private expire(call: Call): void {
    this.timeouts++
    this.reporter?.emit({ _tag: "TimedOut", compartment: this.reporter.name, afterMillis: this.millis })
    annotate(call.caller, "timeout.expired", true)
    call.overran = call.waiting === 0
    call.interrupt(Exit.fail(new Cause.TimeoutError(this.message)))
  }
}

/** Work under a time limit. It is a class so that a bulkhead right outside can see it, and run both in one fiber. */
export class Timed<A, E, R> extends Effectable.Class<A, E | Cause.TimeoutError, R> {
  readonly work: Effect.Effect<A, E, R>
  readonly limit: TimeLimit

  constructor(work: Effect.Effect<A, E, R>, limit: TimeLimit) {
    super()
    this.work = work
    this.limit = limit
  }

  asEffect(): Effect.Effect<A, E | Cause.TimeoutError, R> {
    return Effect.uninterruptibleMask((restore): Effect.Effect<A, E | Cause.TimeoutError> => {
      const caller = Fiber.getCurrent()!
      const enclosing = frameOf(caller)
      if (isOverdue(enclosing)) return Effect.fail(new Cause.TimeoutError("The caller's deadline has passed"))
      const clock = clockOf(caller)
      return new Call<A, E>(caller, enclosing, clock, undefined, this.limit).run(this.work, nowOn(clock), restore)
    })
  }
}
