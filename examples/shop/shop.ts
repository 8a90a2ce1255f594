// What the shop does, with no HTTP in it. Each operation decides what a missing quote means to it.
import { Effect } from "effect"
import { Fallback } from "effect-bulkhead"
import { Database } from "./Database.ts"
import { Provider } from "./Provider.ts"

export const estimate = (productId: string) => Provider.use((provider) => provider.quote(productId))

/** The page is useful without an estimate, and says so when it has none. */
export const product = Effect.fnUntraced(function*(id: string) {
  const database = yield* Database
  const product = yield* database.product(id)
  const delivery = yield* estimate(id).pipe(Fallback.always(() => Effect.succeed("unavailable" as const)))
  return { ...product, delivery }
})

/** An order needs a real price, so there is no fallback: without a quote, nothing is ordered. */
export const checkout = Effect.fnUntraced(function*(productId: string) {
  const database = yield* Database
  const product = yield* database.product(productId)
  const delivery = yield* estimate(productId)
  const cents = product.cents + delivery.cents
  return { order: yield* database.placeOrder(productId, cents), cents, days: delivery.days }
})

export const account = (id: string) => Database.use((database) => database.account(id))
