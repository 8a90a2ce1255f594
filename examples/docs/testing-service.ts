import { Context, Effect, Layer } from "effect"
import { Dependency } from "effect-bulkhead"

export class Courier extends Context.Service<Courier, {
  readonly price: (order: string) => Effect.Effect<number, Error>
}>()("Courier") {}

class Handlers extends Dependency.Service<Handlers>()("handlers", { bulkhead: { limit: 40 } }) {}
class Delivery extends Dependency.Service<Delivery>()("delivery", { timeout: "2 seconds", bulkhead: { limit: 8 } }) {}

export const layer = Layer.merge(Handlers.layer, Delivery.layer)
export const quote = (order: string) =>
  Courier.use(({ price }) => price(order)).pipe(Delivery.protect, Handlers.protect)
export const checkout = Effect.sleep("20 millis").pipe(Handlers.protect)
