import { assert, describe, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Random, Semaphore } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Report, Simulation } from "effect-bulkhead/testing"
import { pbkdf2, pbkdf2Sync } from "node:crypto"
import { once } from "node:events"
import { readFile } from "node:fs/promises"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { promisify } from "node:util"
import { expectTypeOf } from "vitest"
import { defectOf, heapUsed, start } from "../support.ts"

class Db extends Dependency.Service<Db>()("db", { timeout: "1 second", bulkhead: { limit: 2 } }) {}

class Flaky extends Dependency.Service<Flaky>()("flaky", {
  timeout: "150 millis",
  bulkhead: { limit: 8, queue: { size: 8, maxWait: "50 millis" } },
  retry: { times: 2, budget: false },
  idempotent: true
}) {}

/** Ten requests, a tenth of a second apart. */
const ten = (run: Simulation.Workload["run"]) => ({
  duration: 1000,
  workloads: { w: { arrivals: Arrivals.steady(10), run } }
})

describe("the result", () => {
  it.effect("counts each request once, in the slice where it arrived", () =>
    Effect.gen(function*() {
      const db = yield* FakeDependency.make({
        name: "db",
        latency: 100,
        changes: [{ at: "1 second", failureRate: 1 }, { at: "2 seconds", latency: "Infinity" }]
      })
      const result = yield* Simulation.run({
        duration: "3 seconds",
        layer: Db.layer,
        workloads: { reads: { arrivals: Arrivals.bursts({ size: 5, every: "500 millis" }), run: Db.protect(db.call) } }
      })
      expectTypeOf(result.total.workloads).toHaveProperty("reads")
      const slices = result.slices.map((
        { workloads: { reads } }
      ) => [reads.succeeded, reads.rejections, reads.failures])
      assert.deepStrictEqual(slices, [
        [4, { Full: 6 }, {}],
        [0, { Full: 6 }, { FakeError: 4 }],
        [0, { Full: 8 }, { TimeoutError: 2 }]
      ])
      const { compartments, dependencies, workloads: { reads } } = result.total
      assert.deepInclude(reads, {
        arrived: 30,
        succeeded: 4,
        rejected: 20,
        failed: 6,
        unfinished: 0,
        throughput: 4 / 3
      })
      assert.deepStrictEqual([reads.latency.p99, reads.latencyOfAll.p50, reads.latencyOfAll.max], [100, 0, 1000])
      assert.deepStrictEqual(dependencies, { db: { calls: 10, peak: 2 } })
      assert.deepStrictEqual(compartments, { db: { admitted: 10, rejected: 20, rejections: { Full: 20 } } })
      assert.strictEqual(result.between("1 second").workloads.reads.failed, 6)
      assert.throws(() => result.between(0, 1500), /whole slices of 1s/)
      assert.throws(() => result.between(0, 4000), /within the 3s simulated/)
      assert.match(String(result), /reads +30 +13.33% +1.3 +100 ms +100 ms +1 +Full 20, FakeError 4, TimeoutError 2/)
    }))

  it.effect("follows changes of arrivals, and counts throughput when requests end", () =>
    Effect.gen(function*() {
      const { call } = yield* FakeDependency.make({ name: "db", latency: "2 seconds" })
      const changes = [{ at: 1000, arrivals: Arrivals.steady(0) }, { at: 3000, arrivals: Arrivals.steady(2) }]
      const { slices } = yield* Simulation.run({
        duration: 3500,
        workloads: { w: { arrivals: Arrivals.steady(10), changes, run: call } }
      })
      assert.deepStrictEqual(
        slices.map(({ dependencies, to, workloads: { w } }) => [to, w.arrived, w.throughput, dependencies.db.peak]),
        [[1000, 10, 0, 10], [2000, 0, 0, 10], [3000, 0, 10, 10], [3500, 1, 0, 1]]
      )
    }))

  it.effect("shows retries as amplification, and refusals that a fallback hid", () =>
    Effect.gen(function*() {
      const broken = yield* FakeDependency.make({ failureRate: 1 })
      const hung = yield* FakeDependency.make({ ignoresCancellation: true })
      const arrivals = Arrivals.steady(10)
      const { leaks, total } = yield* Simulation.run({
        duration: 1000,
        layer: Layer.merge(Flaky.layer, Db.layer),
        workloads: {
          retried: { arrivals, run: Flaky.protect(broken.call) },
          hidden: { arrivals, run: hung.call.pipe(Db.protect, Fallback.when(Db.refused, () => Effect.void)) }
        }
      })
      assert.strictEqual(total.workloads.retried.amplification, 3)
      assert.deepStrictEqual([total.workloads.hidden.rejected, total.compartments.db.rejected], [0, 8])
      assert.deepStrictEqual(leaks, [`calls running in "unnamed 2": 2`, `permits held in "db": 2`])
    }))

  it.effect("shows a defect's message, with a bound on how many", () =>
    Effect.gen(function*() {
      const scenario = ten(({ index }) => Effect.die(new Error(`oops ${index}`)))
      const { failed, failures } = (yield* Simulation.run({ ...scenario, duration: "10 seconds" })).total.workloads.w
      assert.deepStrictEqual([failed, failures["Defect: oops 0"], Object.keys(failures).length], [100, 1, 33])
    }))
})

it.effect("each instance has its own layer, and they share the shared one and the provider", () =>
  Effect.gen(function*() {
    class Pool extends Context.Service<Pool, Semaphore.Semaphore>()("Pool") {}
    const db = yield* FakeDependency.make({ name: "db", latency: 400 })
    const run = (pool: number) =>
      Simulation.run({
        duration: "2 seconds",
        instances: 3,
        shared: Layer.effect(Pool, Semaphore.make(pool)),
        layer: Db.layer,
        script: Effect.delay(Db.use(({ bulkhead }) => bulkhead.resize(3)), "1500 millis"),
        gauges: { limit: Db.use(({ bulkhead }) => Effect.map(bulkhead.stats, ({ limit }) => limit)) },
        workloads: { w: { arrivals: Arrivals.steady(100), run: Db.protect(Pool.use((p) => p.withPermit(db.call))) } }
      })
    const { slices, total } = yield* run(100)
    assert.deepStrictEqual(slices.map(({ dependencies }) => dependencies.db.peak), [6, 9])
    assert.deepStrictEqual(total.gauges.limit, { min: 6, mean: 7.5, max: 9, last: 9 })
    assert.strictEqual((yield* run(4)).total.dependencies.db.peak, 4)
  }))

describe("determinism", () => {
  it.live("a seed decides the result, with promises, jitter and other simulations running", () =>
    Effect.gen(function*() {
      const provider = yield* FakeDependency.make({ latency: Latency.exponential(80), capacity: 6, failureRate: 0.2 })
      const sdk = async (signal: AbortSignal) => {
        await provider.promise(signal)
        for (let hop = 0; hop < 5; hop++) await Promise.resolve()
      }
      const run = Effect.andThen(
        Effect.flatMap(Random.nextBetween(0, 5), Effect.sleep),
        Flaky.protect(Work.tryPromise(sdk))
      )
      const simulate = (seed: number) =>
        Simulation.run({
          duration: "20 seconds",
          seed,
          layer: Flaky.layer,
          workloads: { w: { arrivals: Arrivals.poisson(80), run } }
        })
      const alone = yield* simulate(1)
      const [again, other] = yield* Effect.all([simulate(1), simulate(2)], { concurrency: 2 })
      assert.isAbove(alone.total.workloads.w.amplification, 1.2)
      assert.deepStrictEqual(again, alone)
      assert.notDeepEqual(other.total, alone.total)
    }))

  it.effect("microtasks and ticks take no simulated time", () =>
    Effect.gen(function*() {
      const { total } = yield* Simulation.run(ten(Work.promise(async () => {
        for (let hop = 0; hop < 50; hop++) {
          await new Promise((resolve) => process.nextTick(resolve))
          await new Promise<void>((resolve) => queueMicrotask(resolve))
        }
      })))
      assert.deepStrictEqual([total.workloads.w.succeeded, total.workloads.w.latency.max], [10, 0])
    }))
})

describe("what cannot be simulated", () => {
  const cases: ReadonlyArray<readonly [string, Effect.Effect<unknown, unknown>, RegExp]> = [
    ["a real timer", Work.promise(() => new Promise((resolve) => setTimeout(resolve, 50))), /real timer \(Timeout\)/],
    ["a signal's timer", Effect.sync(() => AbortSignal.timeout(50)), /real timer/],
    ["a file", Work.promise(() => readFile(import.meta.filename)), /real I\/O \(FSREQ/],
    ["a hash on another thread", Work.promise(() => promisify(pbkdf2)("a", "b", 9, 8, "sha1")), /another thread/],
    ["another runtime", Work.promise(() => Effect.runPromise(Effect.sleep(5))), /real timer/],
    ["a loop that never sleeps", Effect.forever(Effect.yieldNow), /without ever sleeping/]
  ]
  for (const [name, run, message] of cases) {
    it.effect(`${name} is a clear defect`, () =>
      Effect.map(defectOf(Simulation.run(ten(run))), (defect) => assert.match(defect, message)))
  }

  it.live("so is a request over a real connection, new or pooled", () =>
    Effect.gen(function*() {
      const server = createServer((_, response) => response.end()).listen(0, "127.0.0.1")
      yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
      yield* Work.promise(() => once(server, "listening"))
      const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
      const request = Effect.timeout(Work.promise(() => fetch(url).then((response) => response.text())), "30 seconds")
      const scenario = { duration: 1, workloads: { w: { arrivals: Arrivals.steady(1), run: request } } }
      for (let round = 0; round < 2; round++) {
        assert.match(yield* defectOf(Simulation.run(scenario)), /real I\/O|real timer/)
        yield* request
      }
    }))

  it.effect("but work that never waits is fine", () =>
    Effect.map(
      Simulation.run(ten(Effect.sync(() => pbkdf2Sync("a", "b", 9, 8, "sha1")))),
      ({ total }) => assert.strictEqual(total.workloads.w.succeeded, 10)
    ))

  it.live("a wake-up from outside is a defect", () =>
    Effect.gen(function*() {
      const outside = Deferred.makeUnsafe<void>()
      let waiting = false
      const run = Effect.andThen(Effect.sync(() => waiting = true), Effect.timeout(Deferred.await(outside), 1000))
      const simulation = yield* start(defectOf(Simulation.run({ ...ten(run), duration: "30 days" })))
      yield* Effect.repeat(Effect.yieldNow, { until: () => waiting })
      yield* Deferred.succeed(outside, undefined)
      assert.include(yield* Fiber.join(simulation), "woken by something outside")
    }))

  it.effect("a layer that is never built, or a gauge that waits, is a defect", () =>
    Effect.gen(function*() {
      const stuck = Simulation.run({ ...ten(Effect.void), layer: Layer.effectDiscard(Effect.never) })
      assert.include(yield* defectOf(stuck), "not built after 10 simulated minutes")
      const gauges = { slow: Effect.delay(Effect.succeed(1), 5) }
      assert.include(yield* defectOf(Simulation.run({ ...ten(Effect.void), gauges })), `gauge "slow"`)
    }))

  it.effect("a bad scenario names the field, and a layer's error stays typed", () =>
    Effect.gen(function*() {
      const bad = (fields: object) => defectOf(Simulation.run({ ...ten(Effect.void), ...fields }))
      assert.include(
        yield* bad({ duration: "Infinity" }),
        "duration: expected a duration from a millisecond to 30 days"
      )
      assert.include(yield* bad({ workloads: {} }), "workloads: expected at least one workload")
      assert.include(yield* bad({ workloads: { w: { arrivals: 5, run: Effect.void } } }), "workloads.w.arrivals")
      assert.include(yield* bad({ slice: 0.01 }), "10,000 slices")
      assert.include(yield* bad({ instnces: 2 }), "instances")
      assert.throws(() => Arrivals.poisson(-1), /perSecond: expected a number from 0/)
      const layer = Layer.effectDiscard(Effect.fail("no" as const))
      const error = yield* Effect.flip(Simulation.run({ ...ten(Effect.void), layer }))
      expectTypeOf(error).toEqualTypeOf<"no">()
      assert.strictEqual(error, "no")
      const workloads = { w: { arrivals: Arrivals.steady(1), run: () => Db.protect(Flaky.protect(Effect.void)) } }
      const unmet = Simulation.run({ duration: 1, layer: Flaky.layer, workloads })
      expectTypeOf<Effect.Services<typeof unmet>>().toEqualTypeOf<Simulation.NotInScenarioLayer<Db>>()
    }))
})

describe("a long run", () => {
  it.live("reports progress, and closes its layers when interrupted", () =>
    Effect.gen(function*() {
      const progress = Deferred.makeUnsafe<Simulation.Progress>()
      let closed = false
      const simulation = yield* start(Simulation.run({
        duration: "30 days",
        layer: Layer.effectDiscard(Effect.addFinalizer(() => Effect.delay(Effect.sync(() => closed = true), 1000))),
        workloads: { w: { arrivals: Arrivals.steady(1000), run: Effect.void } },
        onProgress: (report) => Deferred.doneUnsafe(progress, Effect.succeed(report))
      }))
      const { elapsed, requests } = yield* Deferred.await(progress)
      assert.closeTo(requests, elapsed, 2)
      yield* Fiber.interrupt(simulation)
      assert.isTrue(closed)
    }))

  it.effect("keeps nothing for each request", () =>
    Effect.gen(function*() {
      const heap = Effect.sync(heapUsed)
      const { call } = yield* FakeDependency.make({ latency: Latency.exponential(5), ignoresCancellation: true })
      const { slices } = yield* Simulation.run({
        duration: "120 seconds",
        slice: "30 seconds",
        layer: Flaky.layer,
        gauges: { heap },
        workloads: { w: { arrivals: Arrivals.poisson(1000), run: Flaky.protect(call) } },
        onProgress: () => {}
      })
      assert.isBelow((slices[3].gauges.heap.last - slices[0].gauges.heap.last) / 90_000, 8, "bytes a request")
    }))
})

it.effect("a change after the end of the run is refused", () =>
  Effect.gen(function*() {
    const { call } = yield* FakeDependency.make({ name: "f", latency: 1, changes: [{ at: "10 minutes", latency: 9 }] })
    assert.match(yield* defectOf(Simulation.run(ten(call))), /"f": changes.at: expected a time within/)
    const arrivals = Arrivals.steady(1)
    const workloads = { w: { arrivals, changes: [{ at: 5000, arrivals }], run: Effect.void } }
    assert.match(yield* defectOf(Simulation.run({ duration: 1000, workloads })), /changes.*at: expected a time within/)
  }))

it.effect("a layer provided for each request is counted in full, and its duplicates are reported", () =>
  Effect.gen(function*() {
    const perRequest = (millis: number) =>
      Simulation.run({ ...ten(Effect.provide(Db.protect(Effect.sleep(millis)), Db.layer)), slice: 500 })
    const overlapping = yield* perRequest(250)
    assert.deepStrictEqual(overlapping.slices.map(({ compartments }) => compartments.db.admitted), [5, 5])
    for (const text of [overlapping.warnings.join(), String(overlapping), yield* Report.html(overlapping)]) {
      assert.include(text, "3 live bulkheads are named")
    }
    const apart = yield* perRequest(10)
    assert.deepStrictEqual([apart.total.compartments.db.admitted, apart.warnings], [10, []])
  }))
