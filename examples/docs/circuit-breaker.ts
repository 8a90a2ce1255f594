import { Effect } from "effect"
import { Dependency } from "effect-bulkhead"
import { quote } from "./shop/provider.ts"

const post = (url: URL) => Effect.log(`POST ${url.href}`)

// #region usage
class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  breaker: { window: { calls: 100 }, minimumCalls: 20, failureRate: 0.5, openFor: "30 seconds", probes: 3 }
}) {}
// #endregion

// #region keys
class Webhooks extends Dependency.Service<Webhooks>()("webhooks", { timeout: "5 seconds", breaker: { per: "key" } }) {}

const deliver = (url: URL) => post(url).pipe(Webhooks.with({ key: url.host }))
// #endregion

await Effect.all([Delivery.protect(quote), deliver(new URL("https://example.com/orders"))]).pipe(
  Effect.provide([Delivery.layer, Webhooks.layer]),
  Effect.runPromise
)
