import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import { Broadcast } from "../../compartment/Broadcast.ts"
import { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { Current, Frame, frameOf, isImpatient, wasCutOff, witnessed, workTime } from "../../kernel/Frame.ts"
import { Blameless, failureOf, outcomeOf } from "../../kernel/outcome.ts"
import { build } from "../../kernel/rejection.ts"
import type * as Options from "../../options/policies.ts"
import { type AnyFiber, clockOf, EPSILON, formatMillis, nowOn } from "../../runtime/clock.ts"
import type { AnyEffect, Stage } from "../../runtime/Staged.ts"
import { Circuit, type State, type Ticket } from "./Circuit.ts"
import { CircuitBreakerError } from "./CircuitBreakerError.ts"
import { OpenTimes } from "./OpenTimes.ts"

type BreakerOptions = typeof Options.namedBreaker.Type

type Watcher = (exit: Exit.Exit<unknown, unknown>) => undefined

/** Runs calls past a `Circuit`, and tells it how each one went. */
export class Breaker implements Stage {
  readonly circuit: Circuit
  readonly changes: Broadcast<State> = new Broadcast()
  rejected = 0
  opened = 0
  /** The latest caller's clock, which is also the one to read the state by. */
  private clock: Clock.Clock
  private readonly options: BreakerOptions
  private readonly reporter: Reporter
  private readonly openTimes: OpenTimes
  private watched: { readonly ticket: Ticket; readonly watcher: Watcher } | undefined = undefined
  readonly now = (): number => nowOn(this.clock)

  constructor(options: BreakerOptions, reporter: Reporter, maker: AnyFiber) {
    this.options = options
    this.reporter = reporter
    this.clock = clockOf(maker)
    this.openTimes = new OpenTimes(options.openFor, maker.context)
    this.circuit = new Circuit(options, this.openTimes.initial, (from, to, manual) => this.changed(from, to, manual))
  }

  enter(work: AnyEffect, fiber: AnyFiber): AnyEffect {
    this.clock = clockOf(fiber)
    work = witnessed(frameOf(fiber), work)
    if (this.circuit.state === "Closed" && this.options.slowCall === undefined) return this.attempt(fiber, work, 0)
    // A probe's slot and a stopwatch have to end, so no interruption may fall between taking them and watching the call.
    return Effect.uninterruptibleMask((restore) => this.attempt(fiber, restore(work), this.now()))
  }

  private attempt(fiber: AnyFiber, work: AnyEffect, now: number): AnyEffect {
    const ticket = this.circuit.admit(now)
    if (ticket === undefined) return Effect.fail(this.refuse(fiber, now))
    const { slowCall } = this.options
    if (slowCall === undefined) return Effect.onExitPrimitive(work, this.watcher(ticket))
    // The frame is a stopwatch that stands still while anything inside waits for admission.
    const frame = new Frame(frameOf(fiber), this.clock)
    return Effect.onExitPrimitive(Effect.provideService(work, Current, frame), (exit) => {
      const slow = workTime(frame, now, nowOn(frame.clock)) > slowCall.duration + EPSILON
      frame.end()
      return this.judge(ticket, exit, slow)
    })
  }

  /** All the calls of a closed period have one ticket, and so one watcher. */
  private watcher(ticket: Ticket): Watcher {
    if (this.watched?.ticket !== ticket) this.watched = { ticket, watcher: (exit) => this.judge(ticket, exit, false) }
    return this.watched.watcher
  }

  private judge(ticket: Ticket, exit: Exit.Exit<unknown, unknown>, slow: boolean): undefined {
    // Should the user's `isFailure` throw, the call counts as failed, and a probe's slot is not lost.
    let failed: boolean | undefined = true
    try {
      failed = exit._tag === "Success" ? false : this.hasFailed(exit, slow)
    } finally {
      if (failed === undefined) this.circuit.ignore(ticket)
      else this.circuit.record(ticket, failed, slow, this.now)
    }
  }

  /** Undefined when the call says nothing about the dependency. */
  private hasFailed(exit: Exit.Failure<unknown, unknown>, slow: boolean): boolean | undefined {
    const outcome = outcomeOf(exit)
    if (outcome === "refusedInside") return undefined
    if (outcome === "interrupted") {
      if (this.options.countDeadline === true && wasCutOff(frameOf(Fiber.getCurrent()!))) return true
      return slow ? false : undefined
    }
    const failure = failureOf(exit.cause)
    // A timeout is the breaker's own business: an `isFailure` that lists the work's errors would miss it.
    if (failure === undefined || outcome === "timedOut") return true
    if (Predicate.hasProperty(failure.error, Blameless)) return undefined
    const verdict = new Classifier(this.options).verdictOn(failure.error)
    return verdict === "throttled" ? undefined : verdict !== "answer"
  }

  private refuse(fiber: AnyFiber, now: number): CircuitBreakerError {
    const { evidence, openedAt, openFor, probes, state } = this.circuit
    const reason: CircuitBreakerError["reason"] = state === "Open"
      ? { _tag: "Open", ...evidence }
      : state === "HalfOpen"
      ? { _tag: "HalfOpen", probes }
      : { _tag: "ForcedOpen" }
    const retryAfter = state === "Open" ? Duration.millis(Math.ceil(openedAt + openFor - now)) : undefined
    const error = build(CircuitBreakerError, "CircuitBreakerError", this.reporter.name, reason, retryAfter)
    if (isImpatient(frameOf(fiber))) return error
    this.rejected++
    this.reporter.rejected(fiber, error)
    return error
  }

  private changed(from: State, to: State, manual: boolean): void {
    const { circuit, reporter } = this
    let why = manual ? " by hand" : ""
    if (to === "Closed") this.openTimes.reset()
    if (to === "Open") {
      this.opened++
      this.openTimes.next(this.clock, (millis) => circuit.openFor = millis)
      const { calls, failures, slowCalls } = circuit.evidence
      why = ` for ${formatMillis(circuit.openFor)}: of ${calls} calls, ${failures} failed and ${slowCalls} were slow`
    }
    const log = to === "Open" || to === "ForcedOpen" ? Effect.logWarning : Effect.logInfo
    reporter.log(log(`Circuit breaker ${JSON.stringify(reporter.name)} went from ${from} to ${to}${why}`))
    reporter.emit({ _tag: "BreakerChanged", compartment: reporter.name, from, to })
    this.changes.publish(to)
  }
}
