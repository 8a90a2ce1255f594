import { assert, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Scheduler, Stream } from "effect"
import {
  Bulkhead,
  CircuitBreaker,
  Dependency,
  Guard,
  Hedge,
  Policy,
  Retry,
  Status,
  Timeout,
  Work
} from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { start } from "../support.ts"

/** A scheduler that runs one task at a time, by hand, so that a test can stop between any two steps. */
const stepper = () => {
  const tasks: Array<() => void> = []
  const dispatcher = { scheduleTask: (task: () => void) => void tasks.push(task), flush() {} }
  const scheduler: Scheduler.Scheduler = {
    executionMode: "async",
    shouldYield: (fiber) => fiber.currentOpCount >= fiber.cache.maxOpsBeforeYield,
    makeDispatcher: () => dispatcher
  }
  const step = (steps: number) => {
    while (steps-- > 0 && tasks.length > 0) tasks.shift()!()
    return tasks.length > 0
  }
  return { scheduler, step }
}

/** Has every call wait once, then counts it until it has really ended. */
const Patient = Guard.define("patient", {
  reasons: {},
  make: () => {
    let running = 0
    let asked = 0
    return {
      decide: () =>
        asked++ % 2 === 0 ? Guard.wait(Effect.yieldNow) : (running++, Guard.admit({ release: () => running-- })),
      gauges: { running: () => running }
    }
  }
})

class Whole extends Dependency.Service<Whole>()("whole", { breaker: {}, retry: {}, guards: [Patient()] }) {}

const parts = Effect.all({
  bulkhead: Bulkhead.make({ name: "db", limit: 1, queue: { size: 4, maxWait: "Infinity" } }),
  timeout: Timeout.make("Infinity"),
  abandoning: Timeout.make("Infinity", { abandon: true }),
  breaker: CircuitBreaker.make({ name: "db", minimumCalls: 1, probes: 1, openFor: 1000 }),
  retry: Retry.make({ idempotent: true }),
  hedge: Hedge.make({ percentile: 99 }),
  guard: Patient.make({ name: "db" }),
  whole: Effect.map(Layer.build(Whole.layer), Context.get(Whole))
})

type Way = (policies: Effect.Success<typeof parts>, work: Effect.Effect<void>) => Effect.Effect<unknown, unknown>

const ways: Record<string, Way> = {
  "an effect": ({ bulkhead }, work) => bulkhead(work),
  "a Scope": ({ bulkhead }, work) => Effect.scoped(Effect.andThen(bulkhead.scoped, work)),
  "a Stream": ({ bulkhead }, work) => Stream.runDrain(bulkhead.stream(Stream.fromEffect(work))),
  "a key": ({ bulkhead }, work) => bulkhead.with({ key: "tenant" })(work),
  "a hold": ({ bulkhead }, work) => bulkhead(Effect.scoped(Effect.andThen(Work.hold, work))),
  "a mask": ({ bulkhead }, work) => Effect.uninterruptibleMask((restore) => bulkhead(restore(work))),
  "a timeout outside": ({ abandoning, bulkhead }, work) => abandoning(bulkhead(work)),
  "a whole pipeline": (p, work) => work.pipe(p.timeout, p.bulkhead, p.breaker, p.hedge, p.retry),
  "a guard": ({ bulkhead, guard }, work) => work.pipe(guard, bulkhead, guard),
  "a guard's Scope": ({ bulkhead, guard }, work) => Effect.scoped(Effect.andThen(guard.scoped, bulkhead(work))),
  "a dependency": ({ bulkhead, whole }, work) => work.pipe(bulkhead, whole.with({ key: "tenant" })),
  "a Stream under every policy": (p, work) =>
    Stream.concat(Stream.fromEffect(work), Stream.fromEffect(work)).pipe(
      Policy.pipeline(p.timeout, p.bulkhead, p.guard, p.hedge, p.whole.protect).stream,
      Stream.runDrain
    ),
  "a Stream that is left early": ({ bulkhead }, work) =>
    Stream.runDrain(Stream.take(bulkhead.stream(Stream.fromEffectRepeat(work)), 2))
}

it.effect.each(Object.keys(ways))(
  "through %s, a caller interrupted at any step, running or queued, gives its permit back exactly once",
  (way) =>
    Effect.gen(function*() {
      const context = yield* Effect.context<never>()
      const policies = yield* parts
      const { breaker, bulkhead } = policies
      for (let maxOps = 3; maxOps <= 64; maxOps++) {
        for (let steps = 0, unfinished = true; unfinished; steps++) {
          for (const victim of [0, 1]) {
            const { scheduler, step } = stepper()
            let running = 0
            let peak = 0
            const work = Effect.acquireUseRelease(
              Effect.sync(() => peak = Math.max(peak, ++running)),
              () => Effect.yieldNow,
              () => Effect.sync(() => running--)
            )
            const call = Effect.provideService(ways[way](policies, work), Scheduler.MaxOpsBeforeYield, maxOps)
            const callers = [0, 1, 2].map(() => Effect.runForkWith(context)(call, { scheduler }))
            unfinished = step(steps)
            callers[victim].interruptUnsafe()
            step(Infinity)
            const where = `yielding every ${maxOps} operations, caller ${victim} interrupted after ${steps} steps`
            assert.isTrue(
              callers.every((f, i) => i === victim ? f.pollUnsafe() : f.pollUnsafe()?._tag === "Success"),
              where
            )
            assert.strictEqual(peak, 1, where)
            assert.include(yield* bulkhead.stats, { active: 0, queued: 0, abandoned: 0, keys: 0 }, where)
            for (const guard of [policies.guard, policies.whole.patient]) {
              assert.deepInclude(yield* guard.stats, { waiting: 0, gauges: { running: 0 } }, where)
            }
          }
        }
      }
      assert.strictEqual(yield* breaker.state, "Closed")
      assert.include((yield* Status.snapshot).compartments.find(({ name }) => name === "whole")!.calls, { active: 0 })
    })
)

it.effect("a probe interrupted at any step gives its slot back", () =>
  Effect.gen(function*() {
    const context = yield* Effect.context<never>()
    const { breaker } = yield* parts
    yield* Effect.ignore(breaker(Effect.fail("down")))
    yield* TestClock.adjust(1000)
    for (let maxOps = 3; maxOps <= 16; maxOps++) {
      for (let steps = 0; steps < 8; steps++) {
        const { scheduler, step } = stepper()
        const call = Effect.provideService(breaker(Effect.never), Scheduler.MaxOpsBeforeYield, maxOps)
        const probe = Effect.runForkWith(context)(call, { scheduler })
        step(steps)
        probe.interruptUnsafe()
        step(Infinity)
        const next = yield* start(breaker(Effect.never))
        assert.isUndefined(next.pollUnsafe())
        yield* Fiber.interrupt(next)
      }
    }
  }))
