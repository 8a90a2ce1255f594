import { assert, describe, it } from "@effect/vitest"
import { Context, Effect, Exit, Fiber, Layer, Scope, Stream } from "effect"
import { Dependency, Execution, LoadShedder, Rejection, Status, Timeout } from "effect-bulkhead"
import { Arrivals, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { AsyncLocalStorage } from "node:async_hooks"
import { expectTypeOf } from "vitest"
import { ModelLoop, modelWithShedder, refused, served } from "./shed/model.ts"
import { defectOf, observed, resultOf, startMany } from "./support.ts"

class Api extends Dependency.Service<Api>()("api", { shed: {} }) {}

/** Three times what a loop can do with calls of 10 ms. */
const OVERLOAD = { perSecond: 300, until: 1000 }

describe("a refusal", () => {
  it("is a rejection that names the shedder and the priority, and its work never starts", () => {
    const { loop, shedder } = modelWithShedder()
    const errors: Array<LoadShedder.OverloadError<"api">> = []
    let started = 0
    const work = Effect.andThen(Effect.sync(() => started++), loop.burn(10))
    const calls = loop.serve(
      [{ ...OVERLOAD, claim: { priority: "low" } }],
      Effect.tapError(shedder(work), (error) => Effect.sync(() => errors.push(error)))
    )
    assert.strictEqual(started, served(calls).length)
    assert.instanceOf(errors[0], LoadShedder.OverloadError)
    assert.isTrue(Rejection.from("api")(errors[0]))
    assert.deepStrictEqual(errors[0].reason, { _tag: "Overloaded", priority: "low" })
    assert.include(errors[0].message, `Load shedder "api" refused a call of low priority`)
    assert.include(Effect.runSync(shedder.stats), { admitted: started, rejected: errors.length, queued: 0 })
  })

  it.effect("shows in the status while it lasts", () =>
    observed(() =>
      Effect.gen(function*() {
        const loop = new ModelLoop()
        const shedder = yield* LoadShedder.make({ name: "api" })
        loop.serve([OVERLOAD], shedder(loop.burn(10)))
        const [during] = (yield* Status.snapshot).compartments
        assert.deepStrictEqual(during.problems, ["the event loop is overloaded, and calls are being shed"])
        assert.isTrue(during.shed?.shedding)
        loop.now += 1000
        assert.strictEqual((yield* Status.snapshot).health, "healthy")
      })
    ))

  it.effect("comes for every call once the shedder's scope has ended", () =>
    Effect.gen(function*() {
      const shedder = yield* Effect.scoped(LoadShedder.make({ name: "api" }))
      assert.strictEqual(yield* resultOf(shedder(Effect.void)), "Closed")
    }))
})

describe("several shedders", () => {
  it("share the loop, so low priority at one gives way to high priority at another", () => {
    const { loop, shedder } = modelWithShedder()
    const other = loop.make(LoadShedder.make({ name: "other" }))
    const urgent = { perSecond: 50, until: 2000, claim: { priority: "high" } } as const
    const calls = loop.serve(
      [urgent, { perSecond: 600, until: 2000, claim: { priority: "low" } }],
      ({ flow }) => flow === urgent ? other(loop.burn(10)) : shedder(loop.burn(10))
    )
    assert.isAbove(refused(calls).length, 900)
    assert.isEmpty(refused(calls).filter(({ flow }) => flow === urgent))
  })

  it("never shed a call inside a request that one of them has admitted", () => {
    const { loop, shedder } = modelWithShedder()
    const inner = loop.make(LoadShedder.make({ name: "inner" }))
    const steps = Effect.all([inner(loop.burn(5)), shedder(loop.burn(5))], { concurrency: 2 })
    let started = 0
    const calls = loop.serve([OVERLOAD], shedder(Effect.suspend(() => (started++, Effect.delay(steps, 1)))))
    assert.isAbove(refused(calls).length, 100)
    assert.strictEqual(served(calls).length, started)
  })
})

describe("a call that waits for the loop", () => {
  it("never starts once it has timed out", () => {
    const { loop, shedder } = modelWithShedder()
    const timeout = loop.make(Timeout.make(100))
    const starts: Array<number> = []
    const work = Effect.andThen(Effect.sync(() => starts.push(loop.now)), loop.burn(10))
    loop.serve([{ count: 50 }], timeout(shedder(work)))
    assert.isAtLeast(starts.length, 9)
    assert.isBelow(Math.max(...starts), 100 + 15)
    assert.include(Effect.runSync(shedder.stats), { queued: 0, admitted: starts.length })
  })

  it("is refused when its shedder closes", () => {
    const loop = new ModelLoop()
    const scope = Scope.makeUnsafe()
    const shedder = Effect.runSync(Scope.provide(LoadShedder.make({ name: "api" }), scope))
    loop.fork(Effect.delay(Scope.close(scope, Exit.void), 25))
    const calls = loop.serve([{ count: 10 }], shedder(loop.burn(10)))
    assert.deepStrictEqual([served(calls).length, refused(calls).length], [3, 7])
  })

  it.live("starts in its own AsyncLocalStorage context", () =>
    Effect.gen(function*() {
      const shedder = yield* LoadShedder.make({ name: "api" })
      const storage = new AsyncLocalStorage<number>()
      const work = Effect.sync(() => {
        for (const until = performance.now() + 3; performance.now() < until;);
        return storage.getStore()
      })
      const calls = [0, 1, 2, 3].map((id) => storage.run(id, () => Effect.runFork(shedder(work))))
      assert.isAbove((yield* shedder.stats).queued, 0)
      assert.deepStrictEqual(yield* Fiber.joinAll(calls), [0, 1, 2, 3])
    }))
})

describe("where work takes no time", () => {
  it.effect("it admits all at once under TestClock, Streams too", () =>
    Effect.gen(function*() {
      const calls = yield* startMany(2000, Api.protect(Effect.sleep("1 second")))
      yield* TestClock.adjust("1 second")
      assert.lengthOf(yield* Fiber.joinAll(calls), 2000)
      assert.deepStrictEqual(yield* Stream.runCollect(Api.stream(Stream.make(1, 2))), [1, 2])
    }).pipe(Effect.provide(Api.layer)))

  it.effect("it refuses and delays nothing in a simulation", () =>
    Effect.gen(function*() {
      const db = yield* FakeDependency.make({ name: "db", latency: 100 })
      const { total: { workloads: { reads } } } = yield* Simulation.run({
        duration: "2 seconds",
        layer: Api.layer,
        workloads: {
          reads: { arrivals: Arrivals.bursts({ size: 500, every: "500 millis" }), run: Api.protect(db.call) }
        }
      })
      assert.deepStrictEqual([reads.succeeded, reads.rejected, reads.latency.max], [2000, 0, 100])
    }))

  it("it does not make runSync wait", () => {
    const { protect } = Context.get(Effect.runSync(Layer.buildWithScope(Api.layer, Scope.makeUnsafe())), Api)
    assert.lengthOf(Effect.runSync(Effect.replicateEffect(protect(Effect.void), 5000)), 5000)
  })
})

describe("in a dependency", () => {
  it("it takes the call's priority, and does not shed a retry", () => {
    class Flaky extends Dependency.Service<Flaky>()("flaky", {
      shed: {},
      retry: { times: 1, budget: false },
      idempotent: true
    }) {}
    const loop = new ModelLoop()
    const api = Context.get(loop.make(Layer.build(Flaky.layer)), Flaky)
    let started = 0
    const work = Effect.flatMap(
      Execution.attempt,
      (attempt) => attempt > 0 ? Effect.void : (started++, Effect.fail("x"))
    )
    const urgent = { perSecond: 30, until: 1000 }
    const calls = loop.serve(
      [urgent, OVERLOAD],
      ({ flow }) => api.with({ priority: flow === urgent ? "high" : "normal" })(Effect.andThen(loop.burn(5), work))
    )
    assert.isNotEmpty(refused(calls))
    assert.isEmpty(refused(calls).filter(({ flow }) => flow === urgent))
    assert.strictEqual(served(calls).length, started)
  })

  it.effect("it adds its error to the type, and takes no options", () =>
    Effect.gen(function*() {
      expectTypeOf(Api.protect(Effect.void)).toEqualTypeOf<Effect.Effect<void, LoadShedder.OverloadError<"api">, Api>>()
      for (const shed of [false, { maxLag: 70 }]) {
        class Bad extends Dependency.Service<Bad>()("bad", { shed: shed as never }) {}
        assert.include(yield* defectOf(Layer.build(Bad.layer)), "shed: expected {}, as a load shedder has no options")
      }
    }))
})
