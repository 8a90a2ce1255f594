import * as Context from "effect/Context"
import * as Scheduler from "effect/Scheduler"
import type { AnyFiber } from "./clock.ts"

/**
 * Interrupts a fiber, and calls `onUnwind` before its first finalizer if it starts to unwind now, which it does not
 * inside an uninterruptible region. A fiber does not publish that, but it asks its scheduler before each step.
 */
export const interruptAndWatch = (fiber: AnyFiber, by: number, onUnwind: () => void): void => {
  const { context } = fiber
  const { scheduler } = fiber.cache
  let stepped = false
  fiber.setContext(Context.add(context, Scheduler.Scheduler, {
    executionMode: scheduler.executionMode,
    makeDispatcher: () => scheduler.makeDispatcher(),
    shouldYield: () => {
      stepped = true
      fiber.setContext(context)
      onUnwind()
      return false
    }
  }))
  fiber.interruptUnsafe(by)
  if (!stepped && fiber.pollUnsafe() === undefined) fiber.setContext(context)
}
