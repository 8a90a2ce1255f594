import { Context, Effect, type Exit, Layer } from "effect"
import { Dependency, Execution, Fallback, Work } from "effect-bulkhead"
import { NoSuchAddress, quote, sdk } from "./shop/provider.ts"

// #region declare
class Delivery extends Dependency.Service<Delivery>()("delivery", {
  description: "Owned by logistics. The provider allows 10 connections.",
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" } },
  breaker: {},
  retry: { times: 2 },
  deadline: "5 seconds",
  idempotent: true,
  classify: (error) => error instanceof NoSuchAddress ? "answer" : undefined
}) {}

const estimate = (order: string) =>
  Work.tryPromise((signal) => sdk.quote(order, { signal })).pipe(
    Delivery.protect,
    Fallback.when(Delivery.refused, () => Effect.succeed("unavailable" as const))
  )
// #endregion

class Client
  extends Context.Service<Client>()("Client", { make: Effect.succeed({ book: (_order: string) => quote }) })
{
  static readonly layer = Layer.effect(Client, Client.make)
}

const reconcile = (order: string, exit: Exit.Exit<unknown, unknown>) => Effect.log(order, exit)

const program = Effect.gen(function*() {
  yield* estimate("order-1")
  const client = yield* Client
  const order = "order-1"
  // #region with
  // Booking is slow and not safe to repeat. If it ends after its timeout, we want to hear how.
  yield* client.book(order).pipe(
    Delivery.with({ idempotent: false, timeout: "4 seconds", onLate: (exit) => reconcile(order, exit) })
  )
  // #endregion

  // #region execution
  const work = Effect.flatMap(Execution.remaining, (left) => Effect.log("Time left:", left))
  yield* work.pipe(Delivery.protect, Execution.with({ key: "acme", priority: "high" }))
  // #endregion
})

// #region shutdown
const AppLayer = Delivery.layer.pipe(Layer.provideMerge(Client.layer))
// #endregion

await Effect.runPromise(Effect.provide(program, AppLayer))
