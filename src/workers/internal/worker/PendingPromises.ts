import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { promiseHooks } from "node:v8"

const Tracker = Context.Reference<PendingPromises | undefined>("effect-bulkhead/workers/PendingPromises", {
  defaultValue: () => undefined
})

const trackers = new WeakMap<Promise<unknown>, PendingPromises>()

/**
 * Counts the promises that a task's fibers wait for. Interruption ends a fiber in `Effect.promise` but not its promise,
 * which would otherwise run on beside the worker's next task.
 */
export class PendingPromises {
  private count = 0
  private readonly none = Latch.makeUnsafe(true)

  get settled(): Effect.Effect<void> {
    return this.none.await
  }

  track<A, E, R>(task: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.provideService(task, Tracker, this)
  }

  add(promise: Promise<unknown>): void {
    trackers.set(promise, this)
    if (this.count++ === 0) this.none.closeUnsafe()
  }

  onSettled(): void {
    if (--this.count === 0) this.none.openUnsafe()
  }
}

/** Turns the counting on. A promise with a parent comes from `then` or `await`, so something waits for that parent. */
export const trackPromises: Effect.Effect<void, never, Scope.Scope> = Effect.asVoid(Effect.acquireRelease(
  Effect.sync(() =>
    promiseHooks.createHook({
      init: (promise, parent) => {
        if (parent !== undefined) Fiber.getCurrent()?.getRef(Tracker)?.add(promise)
      },
      settled: (promise) => trackers.get(promise)?.onSettled()
    })
  ),
  (stop) => Effect.sync(() => stop())
))
