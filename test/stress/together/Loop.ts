import { Clock, Context, Duration, Effect, type Exit, Scheduler } from "effect"
import { setImmediate } from "node:timers/promises"
import { Heap } from "../../../src/internal/collections/Heap.ts"

interface Timer {
  readonly at: number
  readonly order: number
  readonly run: () => void
  position: number
}

/**
 * An event loop on simulated time, so that a seed repeats a run exactly. Unlike under TestClock or in a `Simulation`,
 * work can keep it busy while timers fall due, which is what makes a shedder shed.
 */
export class Loop {
  private nanos = 0
  private readonly timers = new Heap<Timer>((a, b) => a.at < b.at || (a.at === b.at && a.order < b.order))
  private timersSet = 0
  private tasks: Array<() => void> = []
  private readonly mayPreempt: boolean

  constructor(mayPreempt: boolean) {
    this.mayPreempt = mayPreempt
  }

  get now(): number {
    return this.nanos / 1e6
  }

  block(millis: number): void {
    this.nanos += Math.round(millis * 1e6)
  }

  after(millis: number, run: () => void): () => void {
    const timer = { at: this.nanos + Math.round(millis * 1e6), order: this.timersSet++, run, position: -1 }
    this.timers.add(timer)
    return () => this.timers.remove(timer)
  }

  /** Runs until nothing is left to do, or for `millis`. There is no exit if `main` has not ended by then. */
  async run<A, E>(
    main: Effect.Effect<A, E>,
    millis: number
  ): Promise<{ exit: Exit.Exit<A, E> | undefined; isIdle: boolean }> {
    const fiber = Effect.runForkWith(this.services)(main)
    while (this.now < millis) {
      await setImmediate()
      if (this.tasks.length === 0) {
        if (this.timers.first === undefined) break
        this.nanos = Math.max(this.nanos, this.timers.first.at)
      }
      this.fireDue()
      for (const task of this.tasks.splice(0)) task()
    }
    return { exit: fiber.pollUnsafe(), isIdle: this.now < millis }
  }

  private fireDue(): void {
    const until = this.nanos
    for (let timer = this.timers.first; timer !== undefined && timer.at <= until; timer = this.timers.first) {
      this.timers.remove(timer)
      timer.run()
    }
  }

  private get services(): Context.Context<never> {
    const millis = () => Math.floor(this.now)
    const nanos = () => BigInt(this.nanos)
    const dispatcher = { scheduleTask: (task: () => void) => void this.tasks.push(task), flush: () => {} }
    const usual = new Scheduler.MixedScheduler()
    return Context.make(Clock.Clock, {
      currentTimeMillisUnsafe: millis,
      currentTimeMillis: Effect.sync(millis),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos),
      monotonicTimeNanosUnsafe: nanos,
      monotonicTimeNanos: Effect.sync(nanos),
      sleep: (duration) =>
        !Duration.isFinite(duration) ?
          Effect.never :
          Effect.callback((resume) =>
            Effect.sync(this.after(Math.max(0, Duration.toMillis(duration)), () => resume(Effect.void)))
          )
    }).pipe(Context.add(Scheduler.Scheduler, {
      executionMode: "async",
      makeDispatcher: () => dispatcher,
      shouldYield: (fiber) => this.mayPreempt && usual.shouldYield(fiber)
    }))
  }
}
