// A program as the manual of release 0.1.0 has it. It makes three calls under each rate limit, and prints how they end.
import * as NodeRedis from "@effect/platform-node/NodeRedis"
import { Effect, Layer } from "effect"
import { RateLimiter } from "effect/persistence"

const [entry, url, limits] = process.argv.slice(2)
const { RateLimit } = await import(entry)

const store = RateLimiter.layer.pipe(
  Layer.provide(RateLimiter.layerStoreRedis()),
  Layer.provide(NodeRedis.layer({ url }))
)

const calls = Effect.forEach(
  JSON.parse(limits),
  (options) =>
    Effect.flatMap(RateLimit.make(options), (limit) => Effect.replicateEffect(limit(Effect.succeed("ok")), 3))
)

console.log(JSON.stringify(await Effect.runPromise(calls.pipe(Effect.scoped, Effect.provide(store)))))
