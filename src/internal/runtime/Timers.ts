import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import { Sorted } from "../collections/Sorted.ts"
import { type AnyFiber, EPSILON, nowOn, systemClock } from "./clock.ts"
import { isolated, startFiber } from "./fibers.ts"

/**
 * The longest sleep that is left running when its timers are cancelled. Restarting the sleeper for every call costs
 * more than the call, and this much delay before an idle process exits goes unnoticed.
 */
const SLICE = 100

/** A sleep that ends later than this was held up by a blocked event loop, and so were the answers on the sockets. */
const LATE = 2

/** The most time that such answers get to be read, before the timers that were due fire all the same. */
const GRACE = 10

let sequence = 0

export class Timer<A> {
  position = -1
  previous: Timer<A> | undefined = undefined
  next: Timer<A> | undefined = undefined
  readonly order: number = sequence++
  readonly at: number
  readonly target: A
  private readonly queue: TimerQueue<A>

  constructor(queue: TimerQueue<A>, at: number, target: A) {
    this.queue = queue
    this.at = at
    this.target = target
  }

  cancel(): void {
    this.queue.remove(this)
  }
}

const precedes = <A>(a: Timer<A>, b: Timer<A>): boolean => a.at < b.at || (a.at === b.at && a.order < b.order)

/** The timers of one policy on one clock, with one fiber that sleeps for all of them. */
class TimerQueue<A> {
  readonly clock: Clock.Clock
  private readonly fire: (target: A) => void
  private readonly timers = new Sorted<Timer<A>>(precedes)
  private scheduler: Scheduler.Scheduler | undefined = undefined
  private sleeper: AnyFiber | undefined = undefined
  /** Infinity with no sleeper, and -Infinity while due timers are being fired. */
  private wakeAt = Infinity
  private sleepsLong = false

  constructor(clock: Clock.Clock, fire: (target: A) => void) {
    this.clock = clock
    this.fire = fire
  }

  add(timer: Timer<A>, fiber: AnyFiber, now: number): void {
    // An idle sleeper that is far from `now` belongs to fake timers that have been switched on or off since.
    const isStale = this.timers.first === undefined && Math.abs(this.wakeAt - now) > SLICE + 1 &&
      this.wakeAt !== -Infinity
    this.timers.add(timer)
    if (timer.at >= this.wakeAt && !isStale) return
    // TestClock follows woken fibers through the scheduler, and waits for them before it moves on.
    this.scheduler = fiber.cache.scheduler
    this.sleep(now, SLICE)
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

  private sleep(now: number, atMost: number): void {
    this.stop()
    const millis = Math.max(EPSILON, Math.min(this.timers.first!.at - now, atMost))
    this.wakeAt = now + millis
    this.sleepsLong = millis > SLICE
    this.after(this.clock.sleep(Duration.millis(millis)), () => this.wake())
  }

  private after(wait: Effect.Effect<void>, run: () => void): void {
    this.sleeper = startFiber(Context.make(Scheduler.Scheduler, this.scheduler!), wait)
    this.sleeper.addObserver((exit) => {
      if (exit._tag === "Success") run()
    })
  }

  private wake(): void {
    const now = nowOn(this.clock)
    const lateness = now - this.wakeAt
    // Fake timers can end a sleep without moving the clock.
    const reached = Math.max(now, this.wakeAt)
    this.stop()
    this.wakeAt = -Infinity
    const isDue = (this.timers.first?.at ?? Infinity) <= reached + EPSILON
    if (!isDue || lateness <= LATE || this.clock !== systemClock) return this.fireUntil(reached)
    const grace = Effect.andThen(this.clock.sleep(Duration.millis(Math.min(lateness, GRACE))), Effect.yieldNow)
    this.after(grace, () => this.fireUntil(reached))
  }

  private fireUntil(reached: number): void {
    const { timers } = this
    const firstNew = sequence
    for (let timer = timers.first; timer !== undefined && timer.at <= reached + EPSILON; timer = timers.first) {
      // After a sleep that ended early, a policy may set the same time again. Firing that now would never end.
      if (timer.order >= firstNew && timer.at > nowOn(this.clock) + EPSILON) {
        return this.sleep(nowOn(this.clock), Infinity)
      }
      timers.remove(timer)
      isolated(this.fire, timer.target)
    }
    this.stop()
    if (timers.first !== undefined) this.sleep(Math.max(reached, nowOn(this.clock)), Infinity)
  }
}

/** Many cancellable timers for the price of one. Each follows the clock of the caller that set it. */
export class Timers<A> {
  private readonly fire: (target: A) => void
  private readonly queues = new WeakMap<Clock.Clock, TimerQueue<A>>()
  private latest: TimerQueue<A> | undefined = undefined

  constructor(fire: (target: A) => void) {
    this.fire = fire
  }

  /** Fires for `target` once `clock` reads `at`. A timer for `Infinity` is not set at all. */
  set(fiber: AnyFiber, clock: Clock.Clock, at: number, target: A, now: number = nowOn(clock)): Timer<A> | undefined {
    if (at === Infinity) return undefined
    let queue = this.latest
    if (queue?.clock !== clock) {
      queue = this.latest = this.queues.get(clock) ?? new TimerQueue(clock, this.fire)
      this.queues.set(clock, queue)
    }
    const timer = new Timer(queue, at, target)
    queue.add(timer, fiber, now)
    return timer
  }
}
