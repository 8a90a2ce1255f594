import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { annotate, type Reporter } from "../compartment/Reporter.ts"
import { type AnyFiber, clockOf, formatMillis, nowOn } from "../runtime/clock.ts"
import type { AnyEffect, Stage } from "../runtime/Staged.ts"
import { Timers } from "../runtime/Timers.ts"
import { Call } from "./Call.ts"
import { frameOf, isOverdue } from "./Frame.ts"

export const overdue: Effect.Effect<never, Cause.TimeoutError> = Effect.failSync(() =>
  new Cause.TimeoutError("The caller's deadline has passed")
)

/** Its stack would show only the timer, and costs as much as the rest of a timeout. */
const timeoutError = (message: string): Cause.TimeoutError => {
  const limit = Reflect.get(Error, "stackTraceLimit")
  Reflect.set(Error, "stackTraceLimit", 0)
  const error = new Cause.TimeoutError(message)
  Reflect.set(Error, "stackTraceLimit", limit)
  return error
}

/** The duration and the shared timer behind one `Timeout`. */
export class TimeLimit implements Stage {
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

  enter(work: AnyEffect, caller: AnyFiber): AnyEffect {
    return Effect.uninterruptibleMask((restore) => {
      const enclosing = frameOf(caller)
      if (isOverdue(enclosing)) return overdue
      const clock = clockOf(caller)
      return new Call(caller, enclosing, clock, undefined, this).run(work, nowOn(clock), restore)
    })
  }

  private expire(call: Call): void {
    this.timeouts++
    this.reporter?.emit({ _tag: "TimedOut", compartment: this.reporter.name, afterMillis: this.millis })
    annotate(call.caller, "timeout.expired", true)
    call.overran = call.waiting === 0
    call.interrupt(Exit.fail(timeoutError(this.message)))
  }
}
