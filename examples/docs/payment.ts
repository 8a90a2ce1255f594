import { Effect, Exit } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"
import { deepStrictEqual } from "node:assert"
import { answerSlowCharges, charges, Declined, ledger, provider } from "./payment/provider.ts"

// #region pay
class Payments extends Dependency.Service<Payments>()("payments", {
  timeout: "10 seconds",
  bulkhead: { limit: 20 },
  breaker: {},
  retry: { times: 2 },
  idempotent: true, // Only because every charge has an idempotency key.
  classify: (error) => error instanceof Declined ? "answer" : undefined
}) {}

const pay = Effect.fn(function*(id: string, cents: number) {
  const isNew = yield* ledger.insert(id, "unknown")
  if (isNew) {
    yield* Work.tryPromise(() => provider.charge({ cents, idempotencyKey: id })).pipe(
      Payments.with({ onLate: (exit) => Exit.isSuccess(exit) ? ledger.set(id, "charged") : Effect.void }),
      Effect.andThen(ledger.set(id, "charged")),
      Fallback.when(Payments.refused, () => ledger.set(id, "not charged")),
      Fallback.always((error) => error.cause instanceof Declined ? ledger.set(id, "declined") : Effect.void)
    )
  }
  return yield* ledger.get(id)
})
// #endregion

// #region reconcile
const reconcile = (id: string) =>
  Work.tryPromise(() => provider.wasCharged(id)).pipe(
    Payments.protect,
    Effect.flatMap((wasCharged) => ledger.set(id, wasCharged ? "charged" : "not charged"))
  )
// #endregion

await Effect.gen(function*() {
  // The first answer to "reset once" is lost, and every answer to "always reset". "never arrives" charges nothing.
  const ids = ["fine", "fine", "declined", "reset once", "always reset", "never arrives"]
  const states = yield* Effect.forEach(ids, (id) => pay(id, 999))
  deepStrictEqual(states, ["charged", "charged", "declined", "charged", "unknown", "unknown"])

  yield* Effect.forEach(["always reset", "never arrives"], reconcile)
  deepStrictEqual(yield* Effect.forEach(["always reset", "never arrives"], ledger.get), ["charged", "not charged"])

  // The timed-out attempt keeps the only permit. Its retry is refused, which must not read as "not charged".
  yield* Payments.update({ timeout: "20 millis", bulkhead: { limit: 1 } })
  deepStrictEqual(yield* pay("slow", 999), "unknown")
  deepStrictEqual(yield* pay("no room", 999), "not charged")

  answerSlowCharges()
  yield* Payments.drain
  deepStrictEqual(yield* ledger.get("slow"), "charged")
  deepStrictEqual(charges, ["fine", "reset once", "always reset", "slow"])
}).pipe(Effect.provide(Payments.layer), Effect.runPromise)
