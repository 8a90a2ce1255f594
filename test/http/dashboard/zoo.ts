import { Effect, Layer } from "effect"
import { Balancer, Guard } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { TestClock } from "effect/testing"
import { start, startMany } from "../../support.ts"
import { dependency } from "./support.ts"

export const HOSTILE = `</script><img src=x onerror="window.ran=1">{a|b}&amp;'\u202e${"W".repeat(80)}`

const Curfew = Guard.define("curfew", {
  reasons: {},
  make: () => ({ decide: () => Guard.admit(), gauges: { level: () => 0.25 } })
})

/** A compartment of every sort, with some seconds of traffic behind them. */
export const zoo = Effect.gen(function*() {
  const queue = { size: 4, maxWait: "1 hour" }
  const hostile = yield* dependency(HOSTILE, {
    description: HOSTILE,
    timeout: "1 second",
    bulkhead: { limit: 3, stuckAfter: "1 second", queue, partitions: { [HOSTILE]: {} } }
  })
  const search = yield* dependency("search", { mode: "observe", timeout: "1 second", bulkhead: { limit: 2 } })
  const llm = yield* dependency("llm", {
    shed: {},
    guards: [Curfew()],
    rateLimit: { limit: 600, window: "1 minute", quotas: { tokens: { limit: 60_000, window: "1 minute" } } }
  })
  const fleet = yield* Effect.provide(
    dependency("payments", { fleet: FleetBulkhead.make({ name: "payments", limit: 20 }), bulkhead: { limit: 5 } }),
    yield* Layer.build(FleetStore.layerMemory)
  )
  const replicas = yield* Balancer.make({ name: "replicas", members: { a: 30, b: 90 }, each: { breaker: {} } })
  yield* dependency("__proto__", { bulkhead: { limit: 1 } })

  yield* Effect.ignore(hostile.protect(Effect.fail(new Error(HOSTILE))))
  const held = hostile.with({ key: HOSTILE })(Effect.uninterruptible(Effect.sleep("20 seconds")))
  yield* startMany(5, Effect.withSpan(held, HOSTILE))
  for (let second = 0; second < 8; second++) {
    yield* startMany(4, search.protect(Effect.sleep(100 + second * 20)))
    yield* startMany(2, llm.with({ cost: { tokens: 250 } } as never)(Effect.sleep(700)))
    yield* startMany(3, replicas.run((millis) => Effect.sleep(millis)))
    yield* start(fleet.protect(Effect.sleep(2500)))
    yield* TestClock.adjust("1 second")
  }
  yield* Effect.addFinalizer(() => TestClock.adjust("1 minute"))
})
