import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Dependency } from "effect-bulkhead"
import { Arrivals, FakeDependency, Latency, Sizing } from "effect-bulkhead/testing"
import { defectOf } from "../support.ts"

class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 } }) {}

it.each<[Parameters<typeof Sizing.review>[0], Array<[Sizing.Finding["_tag"], number]>]>([
  [{ limit: 39, sharedPool: 40 }, []],
  [{ limit: 40, sharedPool: 40 }, [["NeverEngages", 39]]],
  [{ limit: 10, connectionPool: 10 }, []],
  [{ limit: 11, connectionPool: 10 }, [["OverConnectionPool", 10]]],
  [{ limit: 10, instances: 10, providerCapacity: 100 }, []],
  [{ limit: 10, instances: 10, rolloutOverlap: 3, providerCapacity: 100 }, [["OverProviderCapacity", 7]]],
  [{ limit: 1, instances: 10, providerCapacity: 5 }, [["OverProviderCapacity", 0]]]
])("a review of %j finds %j", (options, expected) => {
  assert.deepStrictEqual(Sizing.review(options).map(({ _tag, atMost }) => [_tag, atMost]), expected)
})

it.effect("a sweep gives every limit the same arrivals, and shows the trade-off", () =>
  Effect.gen(function*() {
    const db = yield* FakeDependency.make({ name: "db", latency: Latency.exponential(50), capacity: 8 })
    const workloads = { reads: { arrivals: Arrivals.poisson(200), run: Db.protect(db.call) } }
    const scenario = (limit: number) => ({
      duration: 10_000,
      instances: 2,
      layer: Db.layerWith({ bulkhead: { limit } }),
      workloads
    })
    const sweep = yield* Sizing.sweep({ limits: [2, 16], scenario, providerCapacity: 8 })
    const [small, large] = sweep.candidates.map(({ result }) => result.total.workloads.reads)
    assert.strictEqual(small.arrived, large.arrived)
    assert.isAbove(large.successRate, small.successRate)
    assert.isAbove(large.latency.p99, small.latency.p99 * 2)
    const lines = String(sweep).split("\n")
    assert.match(lines[0], /^Limit +reads ok +reads p99 +db peak$/)
    assert.match(lines[1], /^ +2 +[\d.]+% +\d+ ms +4$/)
    assert.match(lines[3], /^A limit of 16 lets the fleet send 32 calls at once.*Use at most 4/)
    assert.include(yield* defectOf(Sizing.sweep({ limits: [], scenario })), "limits: expected 1 to 100 limits")
  }))
