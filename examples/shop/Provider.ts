import { Context, Data, type Effect, Schema } from "effect"
import type { Dependency } from "effect-bulkhead"
import type { Delivery } from "./policies.ts"

export const Quote = Schema.Struct({ days: Schema.Int, cents: Schema.Int })
export type Quote = typeof Quote.Type

/** The provider was asked, and gave no usable answer. */
export class QuoteError extends Data.TaggedError("QuoteError")<{ readonly cause: unknown }> {}

/** The delivery provider. Each implementation puts its calls under `Delivery`, so the callers need not. */
export class Provider extends Context.Service<Provider, {
  readonly quote: (
    productId: string
  ) => Effect.Effect<Quote, QuoteError | Dependency.Errors<"delivery", typeof Delivery.options>>
}>()("shop/Provider") {}
