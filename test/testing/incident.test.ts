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
    yield* Check.noLeaks(before)
    assert.deepStrictEqual([before, after].map(({ total }) => total.dependencies.provider.peak), [40, 8])

    const { account, product } = after.total.workloads
    assert.deepStrictEqual([product.successRate, account.successRate], [1, 1])
    const slow = after.between(from, to)
    assert.isAbove(slow.compartments.delivery.rejections.Breaker, 0)
    assert.isAbove(slow.workloads.checkout.rejected, 0)
    assert.isBelow(slow.workloads.estimate.successRate, 0.5)
    const recovered = after.between(to).workloads
    assert.isAbove(recovered.estimate.successRate, 0.5)
    for (const route of ["product", "checkout", "estimate"] as const) {
      assert.isAtMost(recovered[route].amplification, 1.2)
    }
  }))
