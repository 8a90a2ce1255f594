import { Effect } from "effect"
import { Control, Dependency, Status } from "effect-bulkhead"
import assert from "node:assert/strict"

// #region observe
class Delivery extends Dependency.Service<Delivery>()("delivery", {
  mode: "observe",
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" } },
  breaker: {}
}) {}
// #endregion

const program = Effect.gen(function*() {
  yield* Effect.forEach(Array.from({ length: 30 }), () => Delivery.protect(Effect.sleep(20)), { concurrency: 30 })

  const { compartments } = yield* Status.snapshot
  const { recommended, wouldCutOff, wouldRefuse } = compartments.find(({ name }) => name === "delivery")!.observation!
  yield* Effect.log({ wouldRefuse, wouldCutOff }, recommended?.limit, recommended?.reasoning)
  assert.equal(wouldRefuse, 6)

  // #region enforce
  yield* Control.set("delivery", { mode: "enforce", bulkhead: { limit: 38 } }, { expiresIn: "1 hour" })
  // #endregion
})

await Effect.runPromise(Effect.provide(program, Delivery.layer))
