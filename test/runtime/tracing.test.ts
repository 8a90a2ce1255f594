// Contract tests for what `runtime/tracing.ts` assumes about how Effect's fibers use a tracer.
import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Tracer } from "effect"
import { overheard } from "../../src/internal/runtime/tracing.ts"

const heardIn = (work: Effect.Effect<unknown, unknown>, inner?: Tracer.Tracer) =>
  Effect.flatMap(Effect.tracer, (usual) => {
    const heard: Array<string> = []
    const tracer = overheard(inner ?? usual, {
      onOutsideWait: () => heard.push("outside"),
      onSpan: ({ name }) => heard.push(name)
    })
    return Effect.as(Effect.withTracer(work, tracer), heard)
  })

it.live("a tracer hears each way to start a promise or a callback, also in a child fiber, and each span", () =>
  Effect.gen(function*() {
    const promises = [
      Effect.promise(async () => 1),
      Effect.promise(async (signal) => signal),
      Effect.tryPromise(async () => 1),
      Effect.tryPromise({ try: async () => 1, catch: String }),
      Effect.flatMap(Effect.forkChild(Effect.promise(async () => 1)), Fiber.join),
      Effect.callback<void>((resume) => queueMicrotask(() => resume(Effect.void)))
    ]
    for (const promise of promises) assert.deepStrictEqual(yield* heardIn(promise), ["outside"])
    assert.deepStrictEqual(yield* heardIn(Effect.withSpan(Effect.void, "request")), ["request"])
  }))

it.live("no sleep, and no wait for another fiber, is taken for one", () =>
  Effect.gen(function*() {
    const waits = Effect.all([
      Effect.sleep(1),
      Effect.yieldNow,
      Effect.flatMap(Effect.forkChild(Effect.sleep(1)), Fiber.join),
      Effect.timeout(Effect.sleep(1), "1 minute"),
      Effect.race(Effect.sleep(1), Effect.never),
      Effect.forEach([1, 2], Effect.sleep, { concurrency: 2 })
    ], { concurrency: 2 })
    assert.deepStrictEqual(yield* heardIn(waits), [])
  }))

it.live("the user's own tracer still makes the spans and runs each step", () =>
  Effect.gen(function*() {
    const usual = yield* Effect.tracer
    const seen = new Set<string>()
    const own = Tracer.make({
      span: (options) => (seen.add(options.name), usual.span(options)),
      context: (primitive, fiber) => (seen.add("step"), primitive["~effect/Effect/evaluate"](fiber))
    })
    yield* heardIn(Effect.withSpan(Effect.sleep(1), "request"), own)
    assert.sameMembers([...seen], ["request", "step"])
  }))
