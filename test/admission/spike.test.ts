// A load spike that an unprotected service never gets over. Its clients give up after a second and try again, while it
// goes on working through requests that nobody waits for.
import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Schedule } from "effect"
import { Dependency } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"

const SPIKE = { from: 10_000, to: 20_000 }

/** Ten connections and queries of 100 ms serve 100 requests a second. Like most pools, it queues without a useful bound. */
const pool = { limit: 10, queue: { size: 1_000_000, maxWait: "Infinity" } } as const

class Unprotected extends Dependency.Service<Unprotected>()("api", { bulkhead: pool }) {}
class Protected extends Dependency.Service<Protected>()("api", { bulkhead: pool, shed: {} }) {}

/** A client that the service does not hear hang up. */
const impatient = <E, R>(request: Effect.Effect<void, E, R>) =>
  Effect.flatMap(Effect.forkDetach(request), Fiber.join).pipe(
    Effect.timeout("1 second"),
    Effect.retry({ times: 3, schedule: Schedule.spaced("100 millis") })
  )

/** The share of clients that were served, for each second. */
const spike = (isProtected: boolean) =>
  Effect.gen(function*() {
    const Api = (isProtected ? Protected : Unprotected) as typeof Protected
    const database = yield* FakeDependency.make({ latency: Latency.exponential(100) })
    const usual = Arrivals.poisson(70)
    const { slices } = yield* Simulation.run({
      duration: "40 seconds",
      settle: "5 seconds",
      layer: Api.layer,
      workloads: {
        clients: {
          arrivals: usual,
          changes: [{ at: SPIKE.from, arrivals: Arrivals.poisson(250) }, { at: SPIKE.to, arrivals: usual }],
          run: impatient(Api.protect(database.call))
        }
      }
    })
    return slices.slice(0, 40).map(({ workloads }) => workloads.clients.successRate)
  })

it.effect("a spike leaves an unprotected service down after it has passed", () =>
  Effect.map(spike(false), (served) => {
    assert.isAbove(Math.min(...served.slice(0, 9)), 0.99)
    assert.strictEqual(Math.max(...served.slice(20)), 0)
  }))

it.effect("with shed it serves near its capacity in the spike, and everybody a second after", () =>
  Effect.map(spike(true), (served) => {
    assert.isAbove(Math.min(...served.slice(13, 20)), 0.3)
    assert.isAbove(Math.min(...served.slice(21)), 0.99)
  }))
