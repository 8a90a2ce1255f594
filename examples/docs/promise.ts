import { ManagedRuntime } from "effect"
import { Dependency } from "effect-bulkhead"
import assert from "node:assert/strict"

const order = "order-17"
const request = { signal: new AbortController().signal, tenant: "acme" }
const sdk = { quote: async (_order: string, _options?: { signal: AbortSignal }) => 499 }

// #region first
import { dependency } from "effect-bulkhead/promise"

const delivery = dependency("delivery", { timeout: "2 seconds", bulkhead: { limit: 8 } })
const cents = await delivery.run((signal) => sdk.quote(order, { signal }))
// #endregion
assert.equal(cents, 499)

// #region errors
const quoteOrLater = async () => {
  try {
    return await delivery.run((signal) => sdk.quote(order, { signal }), { signal: request.signal, key: request.tenant })
  } catch (error) {
    if (delivery.refused(error)) return "later" // The SDK was never called.
    throw error
  }
}
// #endregion
assert.equal(await quoteOrLater(), 499)

class ApiError extends Error {
  readonly status: number = 500
}

// #region classify
const llm = dependency("llm", {
  breaker: {},
  retry: {},
  classify: (error) => {
    if (!(error instanceof ApiError)) return undefined
    if (error.status === 429) return "throttled"
    return error.status >= 500 || error.status === 408 ? "failure" : "answer"
  }
})
// #endregion
await llm.close()
await delivery.close()

// #region shared
import { fromService } from "effect-bulkhead/promise"

class Delivery extends Dependency.Service<Delivery>()("delivery", { bulkhead: { limit: 8 } }) {}
const runtime = ManagedRuntime.make(Delivery.layerConfig)
const shared = await fromService(Delivery, runtime)
// #endregion
assert.equal(await shared.run(() => sdk.quote(order)), 499)
await runtime.dispose()
