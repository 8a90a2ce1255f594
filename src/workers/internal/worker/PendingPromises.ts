import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { promiseHooks } from "node:v8"
import type { AnyFiber } from "../../../internal/runtime/clock.ts"
import { setContext } from "../../../internal/runtime/fibers.ts"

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
  private onNone: (() => void) | undefined = undefined

  /** Calls `then` once no promise is pending. */
  whenSettled(then: () => void): void {
    if (this.count === 0) then()
    else this.onNone = then
  }

  /** Counts for the rest of this fiber, and for those that it forks. */
  track(fiber: AnyFiber): void {
    setContext(fiber, Context.add(fiber.context, Tracker, this))
  }

  add(promise: Promise<unknown>): void {
    trackers.set(promise, this)
    this.count++
  }

  onSettled(): void {
    if (--this.count > 0) return
    const { onNone } = this
    this.onNone = undefined
    onNone?.()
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
