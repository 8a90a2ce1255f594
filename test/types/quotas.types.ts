import { Effect } from "effect"
import { Dependency, RateLimit } from "effect-bulkhead"
import { exactly } from "./exactly.ts"

class Llm extends Dependency.Service<Llm>()("llm", {
  rateLimit: { limit: 500, window: "1 minute", quotas: { tokens: { limit: 200_000, window: "1 minute" } } }
}) {}

class Maps extends Dependency.Service<Maps>()("maps", { rateLimit: { limit: 1, window: 1 } }) {}

exactly<void, RateLimit.RateLimitError<"llm">, Llm>()(
  RateLimit.report({ tokens: 1 }).pipe(Llm.with({ key: "a", priority: "low", cost: { tokens: 1 } }))
)
// @ts-expect-error
Llm.with({ cost: { token: 1 } })
// @ts-expect-error
Maps.with({ cost: { tokens: 1 } })

export const standAlone = Effect.gen(function*() {
  const plain = yield* RateLimit.make({ name: "a", limit: 1, window: 1 })
  const metered = yield* RateLimit.make({ name: "a", limit: 1, window: 1, quotas: { bytes: { limit: 1, window: 1 } } })
  metered.with({ cost: { bytes: 1 } })
  // @ts-expect-error
  metered.with({ cost: { tokens: 1 } })
  // @ts-expect-error
  plain.with({ cost: { bytes: 1 } })
  return [plain, metered] satisfies Array<RateLimit.RateLimit>
})
