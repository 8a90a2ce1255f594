import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { type Plan, plan } from "../../examples/shop/incident/plan.ts"
import { runIncident } from "../../examples/shop/incident/run.ts"
import { table } from "../../examples/shop/incident/table.ts"

// The breaker stays open for 2 seconds, so recovery needs longer than that to show.
const short: Plan = {
  ...plan,
  phases: [
    { name: "healthy", seconds: 0.5, providerMillis: 20 },
    { name: "slow", seconds: 3, providerMillis: 4000 },
    { name: "recovered", seconds: 4, providerMillis: 20 }
  ],
  rates: { product: 20, account: 10, checkout: 5, estimate: 15 }
}

it.live("a slow provider takes the whole unprotected shop, and only its 8 slots of the protected one", () =>
  Effect.gen(function*() {
    const [before, after] = yield* Effect.forEach(
      [false, true],
      (isProtected) => runIncident({ protected: isProtected, plan: short }),
      { concurrency: 2 }
    )
    const report = `\n${table([before, after])}\n`
    const [, slow, recovered] = after.phases

    assert.isAtLeast(before.phases[1].delivery.peakInFlight, 36, report)
    assert.isAbove(before.phases[1].routes.account.p99, slow.routes.account.p99, report)
    for (const { delivery, routes } of after.phases) {
      assert.deepStrictEqual([routes.product.successRate, routes.account.successRate], [1, 1], report)
      assert.isAtMost(delivery.peakInFlight, 8, report)
      assert.includeMembers(["200", "503"], Object.keys(routes.checkout.statuses), report)
    }
    assert.isAbove(slow.delivery.rejected, 0, report)
    assert.isAbove(slow.routes.checkout.statuses[503], 0, report)
    assert.isBelow(slow.estimateRate, 0.5, report)

    assert.isAbove(recovered.estimateRate, 0, report)
    assert.isAtMost(recovered.delivery.received, recovered.delivery.calls * 1.2, report)
    assert.deepStrictEqual([before.permitsHeld, after.permitsHeld], [0, 0])
  }))
