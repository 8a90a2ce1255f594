import { assert, describe, it } from "@effect/vitest"
import { Clock, Effect, Layer, Random } from "effect"
import { Dependency, Guard, Status } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { TestClock } from "effect/testing"
import { makeTarget } from "../../src/internal/config/settings.ts"
import { schemaOf } from "../../src/internal/dependency/definitions.ts"
import { fromCode } from "../../src/internal/dependency/options.ts"
import type { LiveService } from "../../src/internal/dependency/start.ts"
import { memoryBackend, Wire } from "../fleet/support.ts"
import { observed, resultOf, start } from "../support.ts"

// A dependency that is given a value while it runs must treat a workload exactly as one that started with that value,
// and not as one that never got it.

const queue = { size: 2, maxWait: 100 }

const Curfew = Guard.define("curfew", {
  options: { from: Guard.number({ default: 1000 }) },
  reasons: { Late: "is shut" },
  make: ({ from }) => ({ decide: ({ now }) => now < from ? Guard.admit() : Guard.refuse("Late") })
})

const fleet = (more: object = {}) => ({
  timeout: { duration: 50, abandon: true },
  fleet: FleetBulkhead.make({ name: "api", limit: 2, queue, stuckAfter: 100, lease: 2000, ...more })
})

const breaker = { minimumCalls: 3, openFor: 100, per: "dependency" }

/** The options in the code, and for each option a value that makes a difference to them. */
const CASES: ReadonlyArray<readonly [object, Record<string, unknown>]> = [
  [
    { timeout: 50, retry: {} },
    {
      "description": "Owned by the shop",
      "mode": "off",
      "idempotent": true,
      "drain": 300,
      "timeout": 20,
      "timeout.duration": 20,
      "timeout.abandon": true
    }
  ],
  [{ timeout: { duration: 50, abandon: true } }, { stuckAfter: 10 }],
  [{ deadline: 50 }, { "deadline": 20, "deadline.duration": 20, "deadline.abandon": true }],
  [{ guards: [Curfew()] }, { "curfew.from": 100 }],
  [
    { timeout: { duration: 50, abandon: true }, bulkhead: { limit: 2, queue, partitions: { a: {} } } },
    {
      "bulkhead.limit": 1,
      "bulkhead.queue.size": 0,
      "bulkhead.queue.maxWait": 5,
      "bulkhead.drain": 300,
      "bulkhead.stuckAfter": 10,
      "bulkhead.partitions.a.reserved": 2,
      "bulkhead.partitions.a.max": 1,
      "bulkhead.partitions.a.queue": 0
    }
  ],
  [{ bulkhead: { limit: 3, queue, perKey: { limit: 1 } } }, { "bulkhead.perKey.limit": 2, "bulkhead.perKey.queue": 0 }],
  [
    { bulkhead: { limit: { min: 1, max: 4, initial: 2 } } },
    { "bulkhead.limit.min": 4, "bulkhead.limit.max": 1, "bulkhead.limit.initial": 4 }
  ],
  [
    { rateLimit: { limit: 4, window: 200, queue, quotas: { tokens: { limit: 50, window: 200 } } } },
    {
      "rateLimit.limit": 2,
      "rateLimit.window": 400,
      "rateLimit.quotas.tokens.limit": 20,
      "rateLimit.quotas.tokens.window": 600,
      "rateLimit.algorithm": "fixed-window",
      "rateLimit.margin": 50,
      "rateLimit.queue.size": 0,
      "rateLimit.queue.maxWait": 5
    }
  ],
  [
    { rateLimit: { limit: 100, window: 200, quotas: { tokens: { limit: 1000, window: 200 } } } },
    { "rateLimit.maxPause": 0 }
  ],
  [fleet(), {
    "fleet.limit": 4,
    "fleet.queue.size": 0,
    "fleet.queue.maxWait": 5,
    "fleet.drain": 300,
    "fleet.stuckAfter": 10,
    "fleet.whenStoreDown.localLimit": 1
  }],
  [fleet({ stuckAfter: 10 }), { "fleet.giveUpStuck": true }],
  [{ ...fleet({ limit: 8 }), timeout: 1000 }, { "fleet.lease": 100 }],
  [
    { breaker },
    {
      "breaker.window.calls": 2,
      "breaker.window.duration": 100,
      "breaker.minimumCalls": 50,
      "breaker.failureRate": 0.1,
      "breaker.openFor": 500,
      "breaker.probes": 1,
      "breaker.per": "key",
      "breaker.forcedOpen": true
    }
  ],
  [{ breaker: { ...breaker, per: "key" } }, { "breaker.maxCircuits": 2 }],
  [
    { breaker: { ...breaker, slowCall: { duration: 100, rate: 0.6 } } },
    { "breaker.slowCall.duration": 1, "breaker.slowCall.rate": 0.1 }
  ],
  [{ deadline: 20, breaker }, { "breaker.countDeadline": false }],
  [
    { idempotent: true, retry: { budget: { minimum: 4 } } },
    {
      "retry.times": 0,
      "retry.baseDelay": 10,
      "retry.maxDelay": 10,
      "retry.budget": false,
      "retry.budget.ratio": 1,
      "retry.budget.minimum": 50
    }
  ],
  [
    { idempotent: true, hedge: { delay: 20, budget: { minimum: 4 } } },
    {
      "hedge.delay": 60,
      "hedge.times": 0,
      "hedge.percentile": 50,
      "hedge.budget": false,
      "hedge.budget.ratio": 1,
      "hedge.budget.minimum": 50
    }
  ]
]

/** With the reason why no value could make a difference. */
const EXEMPT = {
  "fleet.whenStoreDown": "\"reject\" is its only single value, and only code that has that already may be given it"
}

const DURATIONS = [5, 80, 5, 200, 30, 5, 120]

/** Calls that are quick, slow, stubborn, throttled and failing, an outage of the fleet's store, and a drain. */
const treatment = Effect.fnUntraced(function*(code: object, atStart: object, later: object, calls: number) {
  class Api extends Dependency.Service<Api>()("api", {
    classify: (error) => error === "busy" ? "throttled" : undefined,
    ...code
  }) {}
  const wire = new Wire()
  const store = Layer.succeed(FleetStore.FleetStore, wire.to((yield* memoryBackend).store))
  const built = yield* Layer.build(
    Layer.provide(Api.layerWith(atStart), store)
  )
  const api = (yield* Effect.provide(Api, built)) as unknown as LiveService
  yield* api.update(later)
  yield* TestClock.adjust(0)
  const seen: Array<unknown> = []
  const note = (what: unknown) => Effect.map(Clock.currentTimeMillis, (now) => seen.push([now, what]))
  for (let i = 0; i < calls; i++) {
    const sleep = Effect.sleep(DURATIONS[i % DURATIONS.length])
    const end = i >= 24 && i < 30 ? Effect.fail("busy") : i >= 8 && i < 20 ? Effect.fail("down") : Effect.void
    const work: Effect.Effect<void, string> = note(i).pipe(
      Effect.andThen(i % 7 === 3 ? Effect.uninterruptible(sleep) : sleep),
      Effect.andThen(end)
    )
    const policy = api.with({
      key: `${i % 3}`,
      ...i % 2 === 0 && JSON.stringify(code).includes("partitions") && { partition: "a" },
      ..."rateLimit" in code && { cost: { tokens: 10 } }
    })
    yield* start(Effect.flatMap(resultOf(policy(work) as typeof work), (result) => note([i, result])))
    wire.state = i >= 12 && i < 20 ? "cut" : "up"
    yield* TestClock.adjust(25)
    yield* note(wire.delivered.at(-1)?.held)
    if (i % 2 === 0) yield* note((yield* Status.snapshot).compartments.map((it) => [it.description, it.problems]))
  }
  yield* TestClock.adjust(1000)
  yield* start(api.with({ timeout: 1000, deadline: 1000 })(Effect.sleep(200)) as Effect.Effect<void>)
  yield* TestClock.adjust(10)
  yield* start(Effect.andThen(api.drain, note("drained")))
  yield* TestClock.adjust(1000)
  return JSON.stringify(seen)
}, (effect) => observed(() => effect.pipe(Effect.scoped, Effect.provide(TestClock.layer()), Random.withSeed(1))))

describe("an option takes effect when it is changed live", () => {
  for (const [code, values] of CASES) {
    const unchanged = new Map<number, string>()
    for (const [path, value] of Object.entries(values)) {
      it.effect(path, () =>
        Effect.gen(function*() {
          // A percentile counts from the hundredth call.
          const calls = path === "hedge.percentile" ? 130 : 32
          const own = path === "hedge.percentile" ? { ...code, hedge: { delay: 150 } } : code
          const change = path.split(".").reduceRight((inner, key) => ({ [key]: inner }), value) as object
          if (!unchanged.has(calls)) unchanged.set(calls, yield* treatment(own, {}, {}, calls))
          const live = yield* treatment(own, {}, change, calls)
          assert.isTrue(live !== unchanged.get(calls), "it made no difference")
          assert.deepStrictEqual(JSON.parse(live), JSON.parse(yield* treatment(own, change, {}, calls)))
        }))
    }
  }

  it.effect("and those are all that configuration can set", () =>
    Effect.gen(function*() {
      const { definitions, options } = yield* fromCode({
        name: "api",
        options: {
          ...fleet(),
          guards: [Curfew()],
          bulkhead: { limit: 1, partitions: { a: {} } },
          rateLimit: { limit: 1, window: 1, quotas: { tokens: { limit: 1, window: 1 } } }
        }
      })
      const { settings } = makeTarget("api", schemaOf(definitions), options)
      assert.sameMembers(
        [...CASES.flatMap(([, values]) => Object.keys(values)), ...Object.keys(EXEMPT)],
        settings.filter(({ kind }) => kind !== "code").map(({ path }) => path.join("."))
      )
    }))
})
