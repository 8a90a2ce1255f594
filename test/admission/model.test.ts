import { assert, it } from "@effect/vitest"
import { Effect, type Fiber, Logger, Stream } from "effect"
import { Bulkhead, Guard, Policy } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import * as fc from "fast-check"
import { start, stateOf } from "../support.ts"
import { type Ask, Model, type Setup } from "./model.ts"

const int = (min: number, max: number) => fc.integer({ min, max })
const plain: Ask = { weight: 1, priority: "normal" }

const sharedAsk: fc.Arbitrary<Ask> = fc.record({
  partition: fc.constantFrom(undefined, "a", "b"),
  key: fc.constantFrom(undefined, "x", "y", "z"),
  weight: fc.constantFrom(1, 1, 1, 2, 3),
  priority: fc.constantFrom("normal", "normal", "high", "low")
})

const steps = (ask: fc.Arbitrary<Ask>) => {
  const step = <const T extends string>(weight: number, type: T) => ({
    weight,
    arbitrary: fc.record({
      type: fc.constant(type),
      n: fc.nat(100),
      ask,
      stubborn: fc.boolean(),
      asStream: fc.boolean()
    })
  })
  return fc.array(
    fc.oneof(
      step(50, "call"),
      step(20, "finish"),
      step(6, "fail"),
      step(10, "interrupt"),
      step(4, "resize"),
      step(6, "time"),
      step(1, "close")
    ),
    { minLength: 10, maxLength: 80, size: "max" }
  )
}

const plainSetup: fc.Arbitrary<Setup> = fc.record({
  limit: int(0, 4),
  size: int(0, 6),
  maxWait: fc.constantFrom(50, 200, Infinity),
  partitions: fc.constant({}),
  perKey: fc.constant(undefined)
})

const partition = fc.record({ reserved: int(0, 2), max: int(2, 6) })

const sharedSetup: fc.Arbitrary<Setup> = fc.record({
  limit: int(4, 8),
  size: int(0, 12),
  maxWait: fc.constantFrom(200, Infinity),
  partitions: fc.record({ a: partition, b: partition }),
  perKey: fc.option(fc.record({ limit: int(1, 4), queue: int(0, 5) }), { nil: undefined })
})

/** Admits every call, and counts those that have really not ended. */
const Counting = Guard.define("counting", {
  reasons: {},
  make: () => {
    let running = 0
    return { decide: () => (running++, Guard.admit({ release: () => running-- })), gauges: { running: () => running } }
  }
})

type Steps = ReturnType<typeof steps> extends fc.Arbitrary<infer A> ? A : never

const agree = (setup: Setup, steps: Steps, guarded: boolean) =>
  Effect.gen(function*() {
    const { limit, maxWait, partitions, perKey, size } = setup
    const sharing = Object.keys(partitions).length === 0 ? {} : { partitions, perKey }
    const bulkhead = yield* Bulkhead.make<string, string>({
      name: "model",
      limit,
      queue: { size, maxWait },
      ...sharing
    })
    const guard = yield* Counting.make({ name: "model" })
    const model = new Model(setup)
    const real: Array<{ work: FakeDependency.FakeDependency; caller: Fiber.Fiber<unknown, unknown> }> = []
    for (const { ask, asStream, n, stubborn, type } of steps) {
      const from = type === "interrupt" ? [...model.running, ...model.queued] : model.running
      const call = from[n % from.length]
      const { caller, work } = real[model.calls.indexOf(call)] ?? {}
      if (type === "call") {
        const work = yield* FakeDependency.make({ ignoresCancellation: stubborn })
        const entrance = ask === plain ? bulkhead : bulkhead.with(ask)
        const policy = guarded ? Policy.pipeline(guard, entrance) : entrance
        const call = asStream ? Stream.runDrain(policy.stream(Stream.fromEffect(work.call))) : policy(work.call)
        real.push({ work, caller: yield* start(call) })
        model.arrive(ask, stubborn)
      } else if (type === "resize") {
        yield* bulkhead.resize(n % 9)
        model.resize(n % 9)
      } else if (type === "time") {
        yield* TestClock.adjust(n)
        model.pass(n)
      } else if (type === "close") {
        yield* bulkhead.drain
        model.close()
      } else if (call !== undefined && type === "interrupt") {
        caller.interruptUnsafe()
        model.interrupt(call)
      } else if (call !== undefined) {
        yield* type === "finish" ? work.finish : work.fail
        model.end(call, type === "finish" ? "ok" : "FakeError")
      }
      const results = real.map(({ caller }) => stateOf(caller).replace(/^(Key|Partition)?Full$/, "NoRoom"))
      assert.deepStrictEqual(results, model.calls.map(({ result }) => result))
      assert.deepStrictEqual(
        yield* Effect.forEach(real, ({ work }) => work.started),
        model.calls.map((c) => +c.started)
      )
      assert.include(yield* bulkhead.stats, model.stats)
      assert.strictEqual((yield* guard.stats).gauges.running, guarded ? model.running.length : 0)
    }
  }).pipe(Effect.scoped, Effect.provide([TestClock.layer(), Logger.layer([])]), Effect.runPromise)

const seed = Number(process.env.SEED ?? 20270102)
const numRuns = Number(process.env.RUNS ?? 300)

it("a plain bulkhead agrees with the model", () =>
  fc.assert(fc.asyncProperty(plainSetup, steps(fc.constant(plain)), fc.boolean(), agree), { seed, numRuns }))

it("a plain bulkhead that starts to share midway agrees with the model", () => {
  const ask = fc.oneof(
    { weight: 4, arbitrary: fc.constant(plain) },
    sharedAsk.map((ask) => ({ ...ask, partition: undefined }))
  )
  return fc.assert(fc.asyncProperty(plainSetup, steps(ask), fc.boolean(), agree), { seed, numRuns })
})

it("partitions, keys, weights and priorities together agree with the model", () =>
  fc.assert(fc.asyncProperty(sharedSetup, steps(sharedAsk), fc.boolean(), agree), { seed, numRuns }))
