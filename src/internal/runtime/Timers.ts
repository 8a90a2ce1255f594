import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import { List } from "../collections/List.ts"
import { type AnyFiber, EPSILON, nowOn } from "./clock.ts"

/**
 * The longest sleep that is left running when its timers are cancelled. Restarting the sleeper for every call costs
 * more than the call, and this much delay before an idle process exits goes unnoticed.
 */
const SLICE = 100

export class Timer<A> {
  previous: Timer<A> | undefined = undefined
  next: Timer<A> | undefined = undefined
  readonly agenda: Agenda<A>
  readonly at: number
  readonly target: A

  constructor(agenda: Agenda<A>, at: number, target: A) {
    this.agenda = agenda
    this.at = at
    this.target = target
  }

  cancel(): void {
    this.agenda.remove(this)
  }
}

/** The timers of one policy on one clock, in order, with one fiber that sleeps for all of them. */
class Agenda<A> {
  readonly clock: Clock.Clock
  private readonly fire: (target: A) => void
  private readonly timers = new List<Timer<A>>()
  private scheduler: Scheduler.Scheduler | undefined = undefined
  private sleeper: AnyFiber | undefined = undefined
  private wakeAt = Infinity
  private sleepsLong = false

  constructor(clock: Clock.Clock, fire: (target: A) => void) {
    this.clock = clock
    this.fire = fire
  }

  add(timer: Timer<A>, fiber: AnyFiber): void {
    // A policy has one duration, so a new timer nearly always belongs last.
    let previous = this.timers.last
    while (previous !== undefined && previous.at > timer.at) previous = previous.previous
    this.timers.insertAfter(previous, timer)
    if (timer.at >= this.wakeAt) return
    // TestClock follows woken fibers through the scheduler, and waits for them before it moves on.
    this.scheduler = fiber.cache.scheduler
    this.sleep(timer, SLICE)
  }

  remove(timer: Timer<A>): void {
    this.timers.remove(timer)
    if (this.sleepsLong && this.timers.first === undefined) this.stop()
  }

  private stop(): void {
    this.sleeper?.interruptUnsafe()
    this.sleeper = undefined
    this.wakeAt = Infinity
    this.sleepsLong = false
  }

  private sleep(first: Timer<A>, atMost: number): void {
    this.stop()
    const now = nowOn(this.clock)
    const millis = Math.max(EPSILON, Math.min(first.at - now, atMost))
    this.wakeAt = now + millis
    this.sleepsLong = millis > SLICE
    const context = Context.make(Scheduler.Scheduler, this.scheduler!)
    this.sleeper = Effect.runForkWith(context)(this.clock.sleep(Duration.millis(millis)))
    this.sleeper.addObserver((exit) => {
      if (exit._tag === "Success") this.wake()
    })
  }

  private wake(): void {
    this.stop()
    // Timers added by the callers that wake here must not start a second sleeper.
    this.wakeAt = -Infinity
    const due = nowOn(this.clock) + EPSILON
    for (let timer = this.timers.first; timer !== undefined && timer.at <= due; timer = this.timers.first) {
      this.timers.remove(timer)
      this.fire(timer.target)
    }
    this.wakeAt = Infinity
    if (this.timers.first !== undefined) this.sleep(this.timers.first, Infinity)
  }
}

/** Many cancellable timers for the price of one. Each follows the clock of the caller that set it. */
export class Timers<A> {
  private readonly fire: (target: A) => void
  private readonly agendas = new WeakMap<Clock.Clock, Agenda<A>>()
  private latest: Agenda<A> | undefined = undefined

  constructor(fire: (target: A) => void) {
    this.fire = fire
  }

  /** Fires for `target` once `clock` reads `at`. A timer for `Infinity` is not set at all. */
  set(fiber: AnyFiber, clock: Clock.Clock, at: number, target: A): Timer<A> | undefined {
    if (at === Infinity) return undefined
    let agenda = this.latest
    if (agenda?.clock !== clock) {
      agenda = this.latest = this.agendas.get(clock) ?? new Agenda(clock, this.fire)
      this.agendas.set(clock, agenda)
    }
    const timer = new Timer(agenda, at, target)
    agenda.add(timer, fiber)
    return timer
  }
}
