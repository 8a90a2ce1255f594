import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { annotate, InShadow, type Reporter } from "../compartment/Reporter.ts"
import { type AnyFiber, formatMillis, nowOn } from "../runtime/clock.ts"
import type { AnyEffect } from "../runtime/fibers.ts"
import { maskedOnExitFromHere } from "../runtime/handlers.ts"
import { type Timer, Timers } from "../runtime/Timers.ts"
import { Call, type Limit } from "./Call.ts"
import { isOverdue } from "./deadline.ts"
import type { Frame } from "./Frame.ts"
import { identify } from "./late.ts"
import type { Stage } from "./Step.ts"

/** Effect's `TimeoutError`, saying whose it is. It has no stack, which would show only the timer and cost as much again. */
const timeoutError = (
  message: string,
  reporter: Reporter,
  frame: Frame | undefined
): Exit.Exit<never, Cause.TimeoutError> => {
  const limit = Reflect.get(Error, "stackTraceLimit")
  Reflect.set(Error, "stackTraceLimit", 0)
  const error = new Cause.TimeoutError(message)
  Reflect.set(Error, "stackTraceLimit", limit)
  return Exit.fail(Object.assign(error, { compartment: reporter.name, call: frame && identify(frame) }))
}

/** The failure of a call that was not started because an enclosing deadline has passed. */
export const overdue = (reporter: Reporter, frame: Frame | undefined): Exit.Exit<never, Cause.TimeoutError> =>
  timeoutError("The caller's deadline has passed", reporter, frame)

/** The timer and the counts that all the calls of one timeout share, whatever durations they ask for. */
export class TimeoutClock {
  readonly reporter: Reporter
  private started = 0
  private expired = 0
  private readonly timers = new Timers<Call>((call) => this.expire(call))

  constructor(reporter: Reporter) {
    this.reporter = reporter
  }

  get stats(): { readonly calls: number; readonly timedOut: number } {
    return { calls: this.started, timedOut: this.expired }
  }

  countCall(): void {
    this.started++
  }

  watch(call: Call, now: number): Timer<Call> | undefined {
    return this.timers.set(call.caller, call.clock, call.deadline, call, now)
  }

  private expire(call: Call): void {
    const { reporter } = this
    const afterMillis = call.limit!.millis
    if (!call.caller.getRef(InShadow)) {
      this.expired++
      reporter.emit({ _tag: "TimedOut", compartment: reporter.name, call: identify(call), afterMillis })
      annotate(call.caller, "timeout.expired", true)
    }
    const subject = reporter.isNamed ? `Call to ${JSON.stringify(reporter.name)}` : "Call"
    call.expire(timeoutError(`${subject} timed out after ${formatMillis(afterMillis)}`, reporter, call))
  }
}

/** A timeout with its duration. */
export class TimeLimit implements Stage, Limit {
  readonly shared: TimeoutClock
  readonly millis: number
  readonly abandon: boolean
  readonly perElement: boolean

  constructor(shared: TimeoutClock, millis: number, abandon: boolean, perElement: boolean) {
    this.shared = shared
    this.millis = millis
    this.abandon = abandon
    this.perElement = perElement
  }

  enter(work: AnyEffect, caller: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    if (this.millis === 0 || isOverdue(enclosing, caller)) return overdue(this.shared.reporter, enclosing)
    const call = new Call(enclosing, caller, undefined, this)
    const masked = maskedOnExitFromHere(caller, () => call.leave())
    return call.run(work, nowOn(call.clock), masked)
  }
}

/** A timeout whose duration can be replaced. */
export class LiveLimit implements Stage {
  timeLimit: TimeLimit

  constructor(first: TimeLimit) {
    this.timeLimit = first
  }

  enter(work: AnyEffect, caller: AnyFiber, enclosing: Frame | undefined): AnyEffect {
    return this.timeLimit.enter(work, caller, enclosing)
  }
}

/** The limit of a stage that is only a timeout. A permit directly around such a stage shares its fiber. */
export const timeLimitOf = (stage: Stage): Limit | undefined =>
  stage instanceof TimeLimit ? stage : stage instanceof LiveLimit ? stage.timeLimit : undefined
