import { Effect } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"

class Declined extends Error {}

class Payments extends Dependency.Service<Payments>()("payments", {
  timeout: "2 seconds",
  bulkhead: { limit: 3 },
  breaker: {},
  retry: { times: 2 }, // Only after an error that proves that nothing happened, such as a refused connection.
  classify: (error) => error instanceof Declined ? "answer" : undefined // A decline is not an outage.
}) {}

// Stands in for one request to the provider.
const charge = async (order: string) => {
  await new Promise((resolve) => setTimeout(resolve, 100))
  if (order === "B") throw new Declined()
  if (order === "C") throw new Error("The connection was reset after the card was charged")
}

const pay = (order: string) =>
  Work.tryPromise(() => charge(order)).pipe(
    Effect.as("charged"),
    Payments.protect,
    // A refused call never started.
    Fallback.when(Payments.refused, () => Effect.succeed("not charged")),
    // After a timeout or a lost connection, look the charge up before you try again.
    Fallback.always((error) => Effect.succeed(error.cause instanceof Declined ? "declined" : "unknown"))
  )

const fourAtOnce = Effect.forEach(["A", "B", "C", "D"], pay, { concurrency: "unbounded" })

console.log(await Effect.runPromise(fourAtOnce.pipe(Effect.provide(Payments.layer))))
// A warning that one call was not retried, then [ 'charged', 'declined', 'unknown', 'not charged' ]
