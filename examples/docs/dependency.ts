import { Context, Effect, Layer } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"
import { NoSuchAddress, quote, QuoteError, sdk } from "./shop/provider.ts"

// #region declare
class Delivery extends Dependency.Service<Delivery>()("delivery", {
  description: "Owned by logistics. The provider allows 10 connections.",
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" } },
  breaker: {},
  retry: { times: 2 },
  deadline: "5 seconds",
  idempotent: true,
  isFailure: (error) => !(error instanceof NoSuchAddress)
}) {}

const estimate = (order: string) =>
  Work.tryPromise({ try: (signal) => sdk.quote(order, { signal }), catch: (cause) => new QuoteError({ cause }) }).pipe(
    Delivery.protect,
    Fallback.when(Delivery.refused, () => Effect.succeed("unavailable" as const))
  )
// #endregion

class Client
  extends Context.Service<Client>()("Client", { make: Effect.succeed({ book: (_order: string) => quote }) })
{
  static readonly layer = Layer.effect(Client, Client.make)
}

const program = Effect.gen(function*() {
  yield* estimate("order-1")
  // #region more
  const client = yield* Client

  // Booking is not safe to repeat, whatever the dependency's default.
  yield* client.book("order-1").pipe(Delivery.with({ idempotent: false }))

  // Every method at once. The result no longer requires Delivery.
  const guarded = yield* Delivery.protectAll(client)
  yield* guarded.book("order-2")

  const { breaker, bulkhead } = yield* Delivery
  yield* Effect.log(yield* breaker.state, (yield* bulkhead.stats).active)
  // #endregion
})

// #region shutdown
const AppLayer = Delivery.layer.pipe(Layer.provideMerge(Client.layer))
// #endregion

await Effect.runPromise(Effect.provide(program, AppLayer))
