import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Latch from "effect/Latch"
import type * as Tracer from "effect/Tracer"
import type { AnyFiber } from "./clock.ts"
import { logSafely } from "./secrets.ts"

// What this package assumes about fibers beyond Effect's documentation. Each assumption has a contract test.

export type AnyEffect = Effect.Effect<unknown, unknown, unknown>

export type AnyExit = Exit.Exit<unknown, unknown>

/** The `restore` of `Effect.uninterruptibleMask`. */
export type Restore = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

/** The fiber that is running the callback of an effect, such as that of `Effect.callback` or of a mask. */
export const currentFiber = (): AnyFiber => Fiber.getCurrent()!

/**
 * The value of an effect that never waits. Semaphore and Queue speak only in effects, while admission has to be one
 * step that no interruption can split. `Effect.runSync` would build a scheduler each time.
 */
export const runNow = <A>(effect: Effect.Effect<A>): A => (Effect.runFork(effect).pollUnsafe() as Exit.Success<A>).value

const UNINTERRUPTIBLE = { uninterruptible: true }

/** Runs `work` in a new fiber, up to its first wait, before it returns. The fiber is nobody's child. */
export const startFiber = (context: Context.Context<never>, work: AnyEffect, uninterruptible = false): AnyFiber =>
  Effect.runForkWith(context)(work as Effect.Effect<unknown, unknown>, uninterruptible ? UNINTERRUPTIBLE : undefined)

/**
 * Tells `listener` once the fiber and all its children have ended. A finalizer would run before the children have. The
 * observer lets go of the listener, which V8 could otherwise keep alive until a full collection.
 */
export const whenEnded = (fiber: AnyFiber, listener: { finish(exit: AnyExit): void } | undefined): void => {
  fiber.addObserver((exit) => {
    const told = listener!
    listener = undefined
    told.finish(exit)
  })
}

/**
 * Calls a function that resumes or interrupts another fiber. That fiber runs at once, on this stack, and an observer of
 * it that throws would otherwise stop the loop or the fiber that woke it.
 */
export const isolated = <A>(wake: (value: A) => void, value: A): void => {
  try {
    wake(value)
  } catch (error) {
    Effect.runFork(logSafely(Effect.logError("A fiber's observer threw", error)))
  }
}

/** Waits for a latch that others wait for too. It resumes them all on its opener's stack, so each is isolated. */
export const whenOpen = (latch: Latch.Latch): Effect.Effect<void> =>
  Effect.callback((resume) => {
    const waiter = Effect.runFork(latch.await)
    waiter.addObserver((exit) => exit._tag === "Success" && isolated(resume, exit))
    return Effect.sync(() => waiter.interruptUnsafe())
  })

/** Makes the instances of a class Effects: to run one is to run what `evaluate` returns. */
export const makeEffectable = <A extends object>(
  type: { readonly prototype: A },
  evaluate: (this: A, fiber: AnyFiber) => AnyEffect
): void => {
  Object.setPrototypeOf(type.prototype, Effectable.Prototype({ label: "effect-bulkhead", evaluate: evaluate as never }))
}

/** Changes the running fiber's context until the innermost effect that provided one has ended, or else for good. */
export const setContext = (fiber: AnyFiber, context: Context.Context<never>): void => fiber.setContext(context)

/** The fiber's current span. Looking it up in the context would cost more than the rest of a refusal. */
export const spanOf = (fiber: AnyFiber): Tracer.AnySpan | undefined => fiber.cache.span

/** Runs `task` once the event loop has had a turn. It goes through the fiber's scheduler, which TestClock waits for. */
export const schedule = (fiber: AnyFiber, task: () => void): void => fiber.currentDispatcher.scheduleTask(task, 0)

/** When Effect's own scheduler would make the fiber yield. */
export const hasUsedItsTurn = (fiber: AnyFiber): boolean => fiber.currentOpCount >= fiber.cache.maxOpsBeforeYield
