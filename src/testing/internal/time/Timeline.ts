import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as MutableList from "effect/MutableList"
import * as Scheduler from "effect/Scheduler"
import type { AnyFiber } from "../../../internal/runtime/clock.ts"
import { hasUsedItsTurn } from "../../../internal/runtime/fibers.ts"
import { SimulationError } from "../SimulationError.ts"
import { ADVICE, AsyncMonitor } from "./AsyncMonitor.ts"
import { EventQueue, type ScheduledEvent } from "./EventQueue.ts"

/** Real milliseconds between turns of the event loop, so that interruption and progress get through. */
const BATCH_MILLIS = 20

/** More steps than this at one instant is a loop that never sleeps. */
const MAX_STEPS_AT_ONCE = 5_000_000

/**
 * Simulated time: it jumps to the next event whenever no fiber and no microtask has anything left to do.
 *
 * It runs in batches. Each starts from `setImmediate` and goes on through ticks and microtasks alone, so nothing else
 * in the process runs during one, and nothing of the simulation's may run between two.
 */
export class Timeline {
  /** In nanoseconds. */
  now = 0
  /** Called between batches, where real I/O is allowed. */
  onPause: () => void = () => {}
  private readonly events = new EventQueue()
  private readonly tasks = MutableList.make<() => void>()
  private main: AnyFiber | undefined = undefined
  private exit: Exit.Exit<unknown, unknown> | undefined = undefined
  /** Why the run was cut short. */
  private abortedWith: Exit.Exit<never> | undefined = undefined
  private steps = 0
  private stepsAtOnce = 0

  at(nanos: number, run: () => void): ScheduledEvent {
    return this.events.add(Math.max(nanos, this.now), run)
  }

  cancel(event: ScheduledEvent): void {
    this.events.remove(event)
  }

  sleepUntil(nanos: number): Effect.Effect<void> {
    return Effect.callback((resume) => {
      const event = this.at(nanos, () => resume(Exit.void))
      return Effect.sync(() => this.cancel(event))
    })
  }

  /** Ends the simulation with a defect, once it has cleaned up. The first one wins. */
  fail(error: unknown): void {
    this.abort(Exit.die(error))
  }

  /** Runs `main` on simulated time, with none of the caller's services. */
  run<A, E>(main: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.suspend(() => {
      const monitor = new AsyncMonitor((error) => this.fail(error))
      const context = Context.make(Clock.Clock, this.clock()).pipe(
        Context.add(Scheduler.Scheduler, this.scheduler(monitor))
      )
      const result = Deferred.makeUnsafe<A, E>()
      let pauseAt = 0
      const batch = (): void => {
        this.failOnThrow(this.onPause)
        pauseAt = performance.now() + BATCH_MILLIS
        monitor.enter()
        proceed()
      }
      const proceed = (): void => {
        while (this.exit === undefined) {
          if (monitor.pending) return monitor.afterMicrotasks(proceed)
          if ((++this.steps & 255) === 0 && performance.now() > pauseAt) break
          this.failOnThrow(step)
        }
        monitor.leave()
        if (this.exit === undefined) return void setImmediate(batch)
        monitor.stop()
        Deferred.doneUnsafe(result, (this.abortedWith ?? this.exit) as Exit.Exit<A, E>)
      }
      const step = (): void => this.step()
      this.at(0, () => {
        this.main = Effect.runForkWith(context)(this.abortedWith ?? main as Effect.Effect<unknown, unknown>)
        this.main.addObserver((exit) => this.exit ??= exit)
      })
      setImmediate(batch)
      return Effect.onInterrupt(Deferred.await(result), () => {
        this.abort(Exit.interrupt())
        return Effect.exit(Deferred.await(result))
      })
    })
  }

  private abort(exit: Exit.Exit<never>): void {
    if (this.abortedWith !== undefined) return
    this.abortedWith = exit
    MutableList.append(this.tasks, () => this.main?.interruptUnsafe())
  }

  private failOnThrow(run: () => void): void {
    try {
      run()
    } catch (error) {
      this.fail(error)
    }
  }

  /** Ends the simulation without its clean-up, which would need time to pass. */
  private halt(message: string): void {
    this.exit = Exit.die(new SimulationError(message))
  }

  private step(): void {
    if (++this.stepsAtOnce > MAX_STEPS_AT_ONCE) {
      return this.halt("Simulated time cannot pass: some fiber loops without ever sleeping.")
    }
    if (this.tasks.length > 0) return (MutableList.take(this.tasks) as () => void)()
    const next = this.events.take()
    if (next === undefined) return this.halt(`The scenario waits for something outside it. ${ADVICE}`)
    if (next.at > this.now) this.stepsAtOnce = 0
    this.now = next.at
    next.run()
  }

  private clock(): Clock.Clock {
    const millis = (): number => Math.floor(this.now / 1e6)
    const nanos = (): bigint => BigInt(this.now)
    return {
      currentTimeMillisUnsafe: millis,
      currentTimeMillis: Effect.sync(millis),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos),
      monotonicTimeNanosUnsafe: nanos,
      monotonicTimeNanos: Effect.sync(nanos),
      sleep: (duration) => {
        const length = toNanos(Duration.toMillis(duration))
        if (length <= 0) return Effect.yieldNow
        return length === Infinity ? Effect.never : Effect.suspend(() => this.sleepUntil(this.now + length))
      }
    }
  }

  private scheduler(monitor: AsyncMonitor): Scheduler.Scheduler {
    const dispatcher: Scheduler.SchedulerDispatcher = {
      scheduleTask: (task) => MutableList.append(this.tasks, task),
      flush: () => {
        while (this.tasks.length > 0 && this.exit === undefined) this.step()
      }
    }
    return {
      executionMode: "async",
      makeDispatcher: () => dispatcher,
      shouldYield: (fiber) => {
        if (!monitor.inside && this.exit === undefined) {
          this.fail(new SimulationError(`A simulated fiber was woken by something outside the simulation. ${ADVICE}`))
        }
        return hasUsedItsTurn(fiber)
      }
    }
  }
}

export const toNanos = (millis: number): number => Math.round(millis * 1e6)
