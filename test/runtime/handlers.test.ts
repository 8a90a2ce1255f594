// Contract tests: each fails if Effect changes something that `src/internal/runtime` relies on.
import { assert, it } from "@effect/vitest"
import { Cause, Effect, Exit, Fiber, Scheduler } from "effect"
import { TestClock } from "effect/testing"
import {
  catchFromHere,
  maskedOnExitFromHere,
  onExitFromHere,
  waitFromHere
} from "../../src/internal/runtime/handlers.ts"
import { start, stateOf } from "../support.ts"

const isUninterruptible = (fiber: Fiber.Fiber<unknown, unknown>) => maskedOnExitFromHere(fiber, () => undefined)

it.effect("handlers apply to the effect that the step returns, innermost first, and to nothing after it", () =>
  Effect.gen(function*() {
    const seen: Array<unknown> = []
    const result = yield* Effect.withFiber((fiber) => {
      onExitFromHere(fiber, (exit) => void seen.push(exit))
      catchFromHere(fiber, (cause) => Effect.succeed(`caught ${String(Cause.squash(cause))}`))
      onExitFromHere(fiber, (exit) => Effect.sync(() => void seen.push(exit)))
      return Effect.fail("boom")
    })
    assert.strictEqual(result, "caught boom")
    assert.strictEqual(yield* Effect.flip(Effect.fail("later")), "later")
    assert.deepStrictEqual(seen, [Exit.fail("boom"), Exit.succeed("caught boom")])
  }))

it.effect("an exit handler runs although the step throws, or the fiber is interrupted before its next step", () =>
  Effect.gen(function*() {
    const seen: Array<string> = []
    const step = (act: (fiber: Fiber.Fiber<unknown, unknown>) => void) =>
      Effect.withFiber((fiber) => {
        onExitFromHere(fiber, (exit) => void seen.push(Exit.hasDies(exit) ? "died" : "interrupted"))
        act(fiber)
        return Effect.sync(() => seen.push("ran"))
      })
    yield* start(step(() => assert.fail()))
    yield* start(step((fiber) => fiber.interruptUnsafe()))
    let hasStepped = false
    const scheduler = Object.assign(new Scheduler.MixedScheduler(), { shouldYield: () => hasStepped })
    const yielded = Effect.runFork(step(() => hasStepped = true), { scheduler })
    hasStepped = false
    yielded.interruptUnsafe()
    assert.deepStrictEqual(seen, ["died", "interrupted", "interrupted"])
  }))

it.effect("a fiber tells whether it is uninterruptible", () =>
  Effect.gen(function*() {
    const ask = Effect.withFiberSucceed(isUninterruptible)
    assert.deepStrictEqual(
      yield* Effect.all([ask, Effect.uninterruptible(ask), Effect.uninterruptible(Effect.interruptible(ask))]),
      [false, true, false]
    )
  }))

it.effect("asking leaves the fiber as it was", () =>
  Effect.gen(function*() {
    const askAndWait = Effect.withFiber((fiber) => Effect.as(Effect.sleep(1), isUninterruptible(fiber)))
    const fibers = [yield* start(askAndWait), yield* start(Effect.uninterruptible(askAndWait))]
    for (const fiber of fibers) fiber.interruptUnsafe()
    assert.deepStrictEqual(fibers.map(stateOf), ["interrupted", "pending"])
    yield* TestClock.adjust(1)
    assert.deepStrictEqual(fibers.map(stateOf), ["interrupted", "interrupted"])
  }))

it.effect("a wait can begin in a step, a continuation or an error handler, and can be interrupted", () =>
  Effect.gen(function*() {
    const fiber = yield* Effect.fiber
    const wait = (value: string) => {
      const callback = Effect.callback<string>((resume) => queueMicrotask(() => resume(Effect.succeed(value))))
      return waitFromHere(fiber, callback) as typeof callback
    }
    assert.strictEqual(yield* Effect.withFiber(() => wait("step")), "step")
    assert.strictEqual(yield* Effect.flatMap(Effect.yieldNow, () => wait("continuation")), "continuation")
    assert.strictEqual(yield* Effect.catchCause(Effect.fail("boom"), () => wait("handler")), "handler")

    const seen: Array<boolean> = []
    const waiter = yield* start(Effect.withFiber((own) => {
      maskedOnExitFromHere(own, (exit) => void seen.push(Exit.hasInterrupts(exit)))
      return waitFromHere(own, Effect.callback(() => {})) as Effect.Effect<never>
    }))
    yield* Fiber.interrupt(waiter)
    assert.deepStrictEqual(seen, [true])
  }))
