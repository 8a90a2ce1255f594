import { Console, Effect } from "effect"
import { runIncident } from "../../examples/shop/incident/run.ts"
import { table } from "../../examples/shop/incident/table.ts"
import { checkClaims } from "./claims.ts"

/** Runs the incident of `npm start` on the real clock, prints its table, and fails if a claim is broken. */
export const stressIncident = Effect.gen(function*() {
  const before = yield* runIncident({ protected: false })
  const after = yield* runIncident({ protected: true })
  yield* Console.log(table([before, after]))
  const [, slow, recovered] = after.phases
  yield* checkClaims("the incident", {
    "unprotected, the provider takes every shared slot": before.phases[1].delivery.peakInFlight >= 36,
    "protection makes accounts faster": before.phases[1].routes.account.p99 > slow.routes.account.p99,
    "protected, products and accounts always answer": after.phases.every(({ routes }) =>
      routes.product.successRate === 1 && routes.account.successRate === 1
    ),
    "protected, the provider takes 8 slots at most": after.phases.every(({ delivery }) => delivery.peakInFlight <= 8),
    "calls to the slow provider are refused": slow.delivery.rejected > 0 && slow.routes.checkout.statuses[503] > 0,
    "estimates go, and come back": slow.estimateRate < 0.5 && recovered.estimateRate > 0,
    "retries add a fifth at most": recovered.delivery.received <= recovered.delivery.calls * 1.2,
    "every permit comes back": before.permitsHeld + after.permitsHeld === 0
  })
})
