import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"
import { defectOf, resultOf } from "../support.ts"

class Payments extends Dependency.Service<Payments>()("payments", { bulkhead: { limit: 1 }, retry: {} }) {}
class Mail extends Dependency.Service<Mail>()("mail", { bulkhead: { limit: 0 } }) {}

const charge = Work.promise(async () => "charged")
const orNotCharged = Fallback.when(Payments.refused, () => Effect.succeed("not charged"))

describe("a call that is refused inside another", () => {
  it.effect("never makes a call that took effect read as refused", () =>
    Effect.gen(function*() {
      const payment = Payments.protect(Effect.andThen(charge, Payments.protect(Effect.void)))
      assert.match(yield* defectOf(orNotCharged(payment)), /"payments" had an effect, and then a call inside it/)
    }).pipe(Effect.provide(Payments.layer)))

  it.effect("stays a rejection before any effect, inside the work, and from another dependency", () =>
    Effect.gen(function*() {
      const inner = Payments.protect(Effect.void)
      assert.strictEqual(yield* orNotCharged(Payments.protect(Effect.andThen(inner, charge))), "not charged")
      assert.strictEqual(yield* Payments.protect(Effect.andThen(charge, resultOf(inner))), "Full")
      const receipt = Payments.protect(Effect.andThen(charge, Mail.protect(Effect.void)))
      assert.strictEqual(yield* resultOf(orNotCharged(receipt)), "Full")
    }).pipe(Effect.provide([Payments.layer, Mail.layer])))
})
