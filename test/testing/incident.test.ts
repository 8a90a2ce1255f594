import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Check } from "effect-bulkhead/testing"
import { phases, simulateIncident } from "../../examples/simulate/incident.ts"

const { from, to } = phases.find(({ name }) => name === "slow")!
const claim = { workload: "account", whileSick: "estimate", from, to, p99: "50 millis" } as const

it.effect("the simulated shop contains its incident, and only with its policies", () =>
  Effect.gen(function*() {
    const { result: before } = yield* simulateIncident(false)
    const { result: after } = yield* simulateIncident(true)
    assert.include((yield* Effect.flip(Check.contained(before, claim))).message, "p99 latency was")
    yield* Check.contained(after, claim)
    yield* Check.recovered(after, { workload: "checkout", by: to + 3000, successRate: 1 })
    yield* Check.noLeaks(after)
    assert.deepStrictEqual([before, after].map(({ total }) => total.dependencies.provider.peak), [40, 8])
  }))
