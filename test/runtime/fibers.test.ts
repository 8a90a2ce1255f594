// Contract tests: each fails if Effect changes something that `src/internal/runtime` relies on.
import { assert, it } from "@effect/vitest"
import { Context, Effect, Exit, Fiber, Queue, Scheduler, Semaphore } from "effect"
import { TestClock } from "effect/testing"
import { AsyncLocalStorage } from "node:async_hooks"
import * as Fibers from "../../src/internal/runtime/fibers.ts"
import { start, stateOf } from "../support.ts"

const Colour = Context.Reference<string>("Colour", { defaultValue: () => "none" })

const paint = (colour: string) =>
  Effect.withFiberSucceed((fiber) => Fibers.setContext(fiber, Context.add(fiber.context, Colour, colour)))

/** A fiber that waits until `resume` is called. */
const suspended = (then: Effect.Effect<unknown> = Effect.void) => {
  let resume!: (effect: Effect.Effect<void>) => void
  const fiber = Effect.runFork(Effect.andThen(Effect.callback<void>((callback) => void (resume = callback)), then))
  return { fiber, resume: () => resume(Effect.void) }
}

it.effect("a callback knows its fiber, even after it has run another", () =>
  Effect.gen(function*() {
    const seen = yield* Effect.callback<unknown>((resume) => {
      Fibers.runNow(Effect.sync(() => {}))
      resume(Effect.succeed(Fibers.currentFiber()))
    })
    assert.strictEqual(seen, yield* Effect.fiber)
  }))

it("a Semaphore and a Queue answer without waiting, however often they are asked", () => {
  const semaphore = Semaphore.makeUnsafe(1)
  for (let round = 0; round < 3000; round++) {
    assert.isTrue(Fibers.runNow(semaphore.takeIfAvailable(1)))
    assert.isFalse(Fibers.runNow(semaphore.takeIfAvailable(1)))
    assert.strictEqual(Fibers.runNow(semaphore.release(1)), 1)
  }
  const queue = Fibers.runNow(Queue.bounded<number>(1))
  assert.deepStrictEqual([Queue.offerUnsafe(queue, 1), Queue.offerUnsafe(queue, 2)], [true, false])
  assert.deepStrictEqual(Queue.takeUnsafe(queue), Exit.succeed(1))
  assert.isTrue(Queue.offerUnsafe(queue, 3))
})

it.effect("a started fiber runs at once, in the given context, and outlives its starter", () =>
  Effect.gen(function*() {
    const seen: Array<string> = []
    const work = Effect.andThen(Colour.useSync((colour) => seen.push(colour)), Effect.never)
    const starter = yield* start(Effect.sync(() => Fibers.startFiber(Context.make(Colour, "red"), work)))
    assert.deepStrictEqual(seen, ["red"])
    assert.strictEqual(stateOf(yield* Fiber.join(starter)), "pending")
  }))

it("an interruption runs a waiting fiber's finalizers before it returns, unless the fiber is uninterruptible", () => {
  const [plain, masked] = [false, true].map((mask) => Fibers.startFiber(Context.empty(), Effect.never, mask))
  plain.interruptUnsafe()
  masked.interruptUnsafe()
  assert.deepStrictEqual([stateOf(plain), stateOf(masked)], ["interrupted", "pending"])
})

it.effect("a fiber has ended only once its children have, which is after its finalizers", () =>
  Effect.gen(function*() {
    const order: Array<string> = []
    const note = (what: string) => Effect.sync(() => order.push(what))
    const child = Effect.uninterruptible(Effect.andThen(Effect.sleep(10), note("child")))
    const fiber = Fibers.startFiber(yield* Effect.context<never>(), Effect.ensuring(start(child), note("finalizer")))
    Fibers.whenEnded(fiber, { finish: () => order.push("ended") })
    yield* TestClock.adjust(10)
    Fibers.whenEnded(fiber, { finish: () => order.push("told at once") })
    assert.deepStrictEqual(order, ["finalizer", "child", "ended", "told at once"])
  }))

it("a resumed fiber runs on the resumer's stack, in its own AsyncLocalStorage", () => {
  const storage = new AsyncLocalStorage<string>()
  const { fiber, resume } = storage.run("own", () => suspended(Effect.sync(() => storage.getStore())))
  storage.run("resumer's", resume)
  assert.deepStrictEqual(fiber.pollUnsafe(), Exit.succeed("own"))
})

it("an observer throws into whoever resumed its fiber, unless that was isolated", () => {
  const [first, second] = [suspended(), suspended()]
  for (const { fiber } of [first, second]) fiber.addObserver(() => assert.fail("observer"))
  assert.throws(first.resume, "observer")
  Fibers.isolated(second.resume, undefined)
  assert.strictEqual(stateOf(second.fiber), "ok")
})

it.effect("an instance of an Effectable class is evaluated afresh in each fiber that runs it", () =>
  Effect.gen(function*() {
    class Ask {
      runs = 0
    }
    Fibers.makeEffectable(Ask, function(fiber) {
      return Effect.succeed([++this.runs, fiber.getRef(Colour)])
    })
    const ask: unknown = new Ask()
    assert(Effect.isEffect(ask) && ask instanceof Ask)
    const effect = ask as unknown as Effect.Effect<unknown>
    assert.deepStrictEqual(
      [yield* effect, yield* effect.pipe(Effect.provideService(Colour, "red"))],
      [[1, "none"], [2, "red"]]
    )
  }))

it.effect("a context that was set reaches later children, and lasts until the effect that provided one ends", () =>
  Effect.gen(function*() {
    const inChild = Effect.flatMap(start(Colour), Fiber.join)
    assert.strictEqual(yield* Effect.andThen(paint("red"), inChild), "red")
    assert.strictEqual(yield* Effect.scoped(Effect.andThen(paint("blue"), Colour)), "blue")
    assert.strictEqual(yield* Colour, "red")
  }))

it.effect("a fiber knows its span, and its scheduler", () =>
  Effect.gen(function*() {
    const fiber = yield* Effect.fiber
    assert.isUndefined(Fibers.spanOf(fiber))
    yield* Effect.withSpan(
      Effect.map(Effect.currentSpan, (span) => assert.strictEqual(Fibers.spanOf(fiber), span)),
      "a"
    )
    assert.strictEqual(fiber.cache.scheduler, yield* Scheduler.Scheduler)
  }))

it.effect("a scheduled task runs later, and before TestClock moves on", () =>
  Effect.gen(function*() {
    const [fiber, clock] = [yield* Effect.fiber, yield* Effect.clockWith(Effect.succeed)]
    const times: Array<number> = []
    yield* start(Effect.map(Effect.sleep(1), () => {
      Fibers.schedule(fiber, () => times.push(clock.currentTimeMillisUnsafe()))
      times.push(-1)
    }))
    yield* TestClock.adjust(5)
    assert.deepStrictEqual(times, [-1, 1])
  }))

it.live("a fiber has used its turn exactly when Effect's scheduler would make it yield", () =>
  Effect.gen(function*() {
    const scheduler = new Scheduler.MixedScheduler()
    const answers = new Set<string>()
    const ask = Effect.withFiberSucceed((fiber) =>
      answers.add(`${Fibers.hasUsedItsTurn(fiber)} ${scheduler.shouldYield(fiber)}`)
    )
    yield* Effect.provideService(Effect.replicateEffect(ask, 5000), Scheduler.PreventSchedulerYield, true)
    assert.sameMembers([...answers], ["false false", "true true"])
  }))
