import { Effect } from "effect"
import { Arrivals, Check, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { Api, estimate, layer } from "./shop.ts"

await Effect.runPromise(Effect.gen(function*() {
  const slow = yield* FakeDependency.make({ latency: "8 seconds" })
  const result = yield* Simulation.run({
    duration: "10 seconds",
    layer,
    workloads: {
      estimate: { arrivals: Arrivals.poisson(100), run: Api.protect(estimate(slow.promise)) },
      checkout: { arrivals: Arrivals.poisson(20), run: Api.protect(Effect.sleep("20 millis")) }
    }
  })
  yield* Check.contained(result, { workload: "checkout", whileSick: "courier", p99: "50 millis" })
  console.log("Checkout survived")
}))
