import { Config, Effect, Layer } from "effect"
import { Dependency, RateLimit } from "effect-bulkhead"
import { RedisConnection } from "effect-bulkhead/redis"

const complete = (prompt: string) => Effect.succeed({ text: prompt.toUpperCase(), tokens: 12 })

// #region quotas
class Llm extends Dependency.Service<Llm>()("llm", {
  rateLimit: {
    limit: 500,
    window: "1 minute",
    quotas: { tokens: { limit: 200_000, window: "1 minute" } },
    queue: { size: 100, maxWait: "30 seconds" }
  }
}) {}

const ask = (tenant: string, prompt: string) =>
  complete(prompt).pipe(
    Effect.tap(({ tokens }) => RateLimit.report({ tokens })),
    Llm.with({ key: tenant, cost: { tokens: prompt.length / 4 + 1000 } })
  )
// #endregion

// #region fleet
const Shared = Llm.layer.pipe(
  Layer.provide(RateLimit.layerRedis),
  Layer.provide(RedisConnection.layerConfig({ url: Config.Redacted("REDIS_URL") }))
)
// #endregion

for (const layer of [Llm.layer, Shared]) await Effect.runPromise(Effect.provide(ask("acme", "hello"), layer))
