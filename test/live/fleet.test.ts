import { assert, describe, it } from "@effect/vitest"
import { Context, Effect, Layer, Metric, type Scope } from "effect"
import { Control, Dependency } from "effect-bulkhead"
import { FleetBulkhead, FleetControl, FleetStore } from "effect-bulkhead/fleet"
import { TestClock } from "effect/testing"
import { fork } from "node:child_process"
import type { Store } from "../../src/fleet/internal/protocol.ts"
import { fromEnv } from "../config/support.ts"
import { connect, memoryBackend, redisBackend, Wire } from "../fleet/support.ts"
import { describeWithRedis, liveTest, redisClusterOf, redisServer } from "../redis.ts"
import { observed, resultOf, start, startMany, stateOf } from "../support.ts"
import type { Order, View } from "./process.ts"
import { compartment, optionOf, refusalOf, until } from "./support.ts"

const queue = { size: 10, maxWait: "Infinity" } as const

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "1 hour",
  breaker: {},
  fleet: FleetBulkhead.make({ name: "delivery", limit: 2, queue, drain: 0 })
}) {}

/** Stands for a process: it has a status of its own, and shares only the store. */
const processOn = Effect.fnUntraced(function*<A, E>(store: Store, layer: Layer.Layer<A, E, FleetStore.FleetStore>) {
  const own = Context.make(Metric.MetricRegistry, new Map()).pipe(Context.add(FleetStore.FleetStore, store))
  const built = yield* Effect.provideContext(Layer.build(Layer.fresh(Layer.merge(layer, FleetControl.layer))), own)
  return <B, E2>(effect: Effect.Effect<B, E2, A | Scope.Scope>) =>
    Effect.provideContext(effect, Context.merge(own, built)) as Effect.Effect<B, E2, Scope.Scope>
})

const call = resultOf(Delivery.protect(Effect.void))
const state = Delivery.use(({ breaker }) => breaker.state)
const stats = Delivery.use(({ fleet }) => fleet.stats)
const FORCE = { breaker: { forcedOpen: true } }

const inMemory = (
  name: string,
  test: (store: Store, logs: Array<string>) => Effect.Effect<void, unknown, Scope.Scope>
) =>
  it.effect(
    name,
    () => observed(({ logs }) => Effect.scoped(Effect.flatMap(memoryBackend, ({ store }) => test(store, logs))))
  )

describe("a fleet's options", () => {
  inMemory("come from configuration too", (store) =>
    Effect.gen(function*() {
      const configured = Layer.provide(Delivery.layerConfig, fromEnv({ DELIVERY_FLEET_LIMIT: "7" }))
      const a = yield* processOn(store, configured)
      assert.strictEqual((yield* a(stats)).limit, 7)
    }))

  inMemory("cannot be changed to raise an error that the code's types lack", (store) =>
    Effect.gen(function*() {
      class Mail extends Dependency.Service<Mail>()("mail", {
        fleet: FleetBulkhead.make({ name: "mail", limit: 4, whenStoreDown: { localLimit: 1 } })
      }) {}
      const a = yield* processOn(store, Mail.layer)
      const refusal = yield* a(refusalOf(Control.set("mail", { fleet: { whenStoreDown: "reject" } })))
      assert.include(refusal, "expected keys under it (localLimit)")
    }))

  inMemory(
    "a shorter lease holds from when it is sent, even if the store's answer is lost",
    (store) =>
      Effect.gen(function*() {
        const wire = new Wire()
        const a = yield* processOn(wire.to(store), Delivery.layer)
        const running = yield* a(start(Delivery.protect(Effect.never)))
        yield* TestClock.adjust(10)
        wire.answers.closeUnsafe()
        yield* a(Delivery.update({ fleet: { lease: "1 second" } }))
        yield* TestClock.adjust(900)
        wire.answers.openUnsafe()
        yield* TestClock.adjust(1)
        assert.strictEqual(stateOf(running), "LeaseLostError")
      })
  )
})

describe("FleetControl", () => {
  inMemory(
    "a raised limit starts waiters in every process within a second, and expires",
    (store) =>
      Effect.gen(function*() {
        const all = yield* Effect.replicateEffect(processOn(store, Delivery.layer), 3)
        for (const each of all) yield* each(startMany(4, Delivery.protect(Effect.never)))
        const active = Effect.map(Effect.forEach(all, (each) => each(stats)), (all) => all.map(({ active }) => active))
        yield* all[0](Control.set("delivery", { fleet: { limit: 12 } }, { expiresIn: "5 seconds" }))
        yield* TestClock.adjust("1 second")
        assert.deepStrictEqual(yield* active, [4, 4, 4])
        yield* TestClock.adjust("4 seconds")
        for (const each of all) assert.include(yield* each(stats), { limit: 2, active: 4 })
      })
  )

  inMemory(
    "a process with no dependencies can force, reset and clear those of others",
    (store) =>
      Effect.gen(function*() {
        const [admin, a] = [yield* processOn(store, Layer.empty), yield* processOn(store, Delivery.layer)]
        const after = (order: Effect.Effect<void, unknown>) =>
          admin(order).pipe(Effect.andThen(TestClock.adjust(1)), Effect.andThen(a(state)))
        assert.strictEqual(yield* after(Control.set("delivery", FORCE)), "ForcedOpen")
        assert.strictEqual(yield* after(Control.clear("delivery")), "Closed")
        const fail = a(Effect.replicateEffect(Effect.ignore(Delivery.protect(Effect.fail("down"))), 20))
        yield* fail
        assert.strictEqual(yield* after(Control.resetBreaker("delivery")), "Closed")
        yield* fail
        assert.strictEqual(yield* after(Control.set("delivery", { timeout: "1s" })), "Open")
        assert.include(yield* a(refusalOf(Control.set("delivry", FORCE))), `did you mean "delivery"?`)
      })
  )

  inMemory(
    "a value that a process cannot accept shows in its status, and keeps no other from it",
    (store) =>
      Effect.gen(function*() {
        const [admin, a] = [yield* processOn(store, Layer.empty), yield* processOn(store, Delivery.layer)]
        yield* admin(Control.set("delivery", { timeout: "1s", bulkhead: { limit: 1 } }))
        yield* admin(Control.set("delivery", FORCE))
        yield* TestClock.adjust(1)
        assert.deepStrictEqual([yield* a(call), yield* a(optionOf("delivery", "timeout"))], ["ForcedOpen", "1h (code)"])
        assert.include((yield* a(compartment("delivery"))).problems.join(), "has no bulkhead in its code")
      })
  )

  inMemory(
    "while the store is down, values hold and expire, and a change fails",
    (store, logs) =>
      Effect.gen(function*() {
        let isDown = false
        const exchange: Store["controls"]["exchange"] = (request) =>
          isDown ? Effect.fail("refused") : store.controls.exchange(request)
        const admin = yield* processOn(store, Layer.empty)
        const a = yield* processOn({ ...store, controls: { ...store.controls, exchange } }, Delivery.layer)
        yield* a(Control.set("delivery", FORCE, { expiresIn: "3 seconds" }))
        isDown = true
        yield* admin(Control.set("delivery", { timeout: "1s" }))
        assert.include(yield* a(refusalOf(Control.clear("delivery"))), "did not confirm")
        yield* TestClock.adjust(2999)
        assert.strictEqual(yield* a(state), "ForcedOpen")
        yield* TestClock.adjust(1)
        assert.strictEqual(yield* a(state), "Closed")
        isDown = false
        yield* TestClock.adjust("1 second")
        assert.strictEqual(yield* a(optionOf("delivery", "timeout")), "1s (control)")
        assert.lengthOf(logs.filter((line) => line.includes("FleetControl")), 2)
      })
  )
})

const startProcess = Effect.fnUntraced(function*(url: string, skewMinutes: number) {
  const skew = `data:text/javascript,const now = Date.now; Date.now = () => now() + ${skewMinutes * 60_000}`
  const child = yield* Effect.acquireRelease(
    Effect.sync(() => fork("test/live/process.ts", [url], { execArgv: ["--import", "tsx", "--import", skew] })),
    (child) => Effect.sync(() => child.kill("SIGKILL"))
  )
  const views: Array<View> = []
  child.on("message", (view: View) => views.push(view))
  yield* until(Effect.sync(() => views.length > 0))
  return {
    views,
    set: (...order: Order) => Effect.sync(() => child.send(order)),
    sees: (breaker: string, limit: number) =>
      until(Effect.sync(() => views.at(-1)!.breaker === breaker && views.at(-1)!.limit === limit))
  }
})

describeWithRedis("FleetControl on Redis", () => {
  liveTest("reaches three real processes and a fourth that starts later, and expires by Redis's clock", function*() {
    const { url } = yield* redisServer
    const three = yield* Effect.forEach([0, 120, -120], (skew) => startProcess(url, skew), { concurrency: 3 })
    const changes = { ...FORCE, fleet: { limit: 9 } }
    yield* three[2].set("delivery", changes, { expiresIn: "10 minutes" })
    for (const each of three) yield* each.sees("ForcedOpen", 9)
    const fourth = yield* startProcess(url, 120)
    assert.deepStrictEqual(fourth.views[0], { breaker: "ForcedOpen", limit: 9 })
    yield* three[1].set("delivery", changes, { expiresIn: "500 millis" })
    for (const each of [...three, fourth]) yield* each.sees("Closed", 4)
  })

  liveTest(
    "stores the documented format, and outlasts a loss of data and a text that it cannot read",
    function*({ logs }) {
      const { redis, store, wipe } = yield* redisBackend
      const key = "effect-bulkhead:v1:control"
      const a = yield* processOn(store, Delivery.layer)
      yield* a(Control.set("delivery", FORCE))
      const stored = Effect.map(
        redis.send<string | null>("HGET", key, "document"),
        (text) => JSON.parse(text ?? "null")
      )
      const document = {
        controls: [{ name: "delivery", values: [{ path: ["breaker", "forcedOpen"], value: true }] }],
        resets: []
      }
      assert.deepStrictEqual(yield* stored, document)
      yield* wipe
      yield* until(Effect.map(stored, (found) => found !== null))
      assert.deepStrictEqual(yield* stored, document)
      yield* redis.send("HSET", key, "revision", String(Date.now() + 1000), "document", "{ not json")
      yield* until(Effect.sync(() => logs.join().includes("cannot be read")))
      assert.strictEqual(yield* a(state), "ForcedOpen")
      yield* a(Control.clear("delivery"))
      assert.strictEqual(yield* a(state), "Closed")
    }
  )

  liveTest("loses none of the changes that processes make at once, on a Cluster", function*() {
    const { url } = yield* redisClusterOf(3)
    const join = Effect.flatMap(connect(url), ({ store }) => processOn(store, Delivery.layer))
    const all = yield* Effect.replicateEffect(join, 3)
    const options = ["probes", "minimumCalls", "maxCircuits"]
    yield* Effect.forEach(all, (each, i) => each(Control.set("delivery", { breaker: { [options[i]]: 7 } })), {
      concurrency: 3
    })
    const late = yield* join
    for (const option of options) {
      assert.strictEqual(yield* late(optionOf("delivery", `breaker.${option}`)), "7 (control)")
    }
  })
})
