import { Context, Effect, Fiber, Layer, Stream } from "effect"
import { HttpClient } from "effect/http"
import { RateLimiter } from "effect/persistence"
import type { MockProvider } from "./mockProvider.ts"
import { estimate, modelAt } from "./model.ts"

/** The tokens that the request being sent may use. */
const Estimate = Context.Reference("llm/Estimate", { defaultValue: () => 1 })

/** As many as the gateway lets wait. Without a bound, a flood would book turns for minutes ahead. */
const MOST_PENDING = 50

/**
 * The same gateway on Effect's `HttpClient.withRateLimiter`: one limiter for each quota, with the true limits and the
 * same estimates. It retries a 429 after its `Retry-After`. A call goes to the provider with the shortest line.
 */
export const makePeer = (algorithm: "token-bucket" | "fixed-window") =>
  Effect.fnUntraced(function*(providers: Record<string, MockProvider>) {
    const limiters = yield* Layer.build(Layer.provide(RateLimiter.layer, RateLimiter.layerStoreMemory))
    const limiter = Context.get(limiters, RateLimiter.RateLimiter)
    const lines = yield* Effect.forEach(Object.entries(providers), ([name, { quotas, url }]) => {
      const shared = { limiter, algorithm, window: quotas.window, failsWith: "HttpClientError" } as const
      const tokens = () => Fiber.getCurrent()!.getRef(Estimate)
      const limited = (client: HttpClient.HttpClient) =>
        client.pipe(
          HttpClient.withRateLimiter({
            ...shared,
            key: `${name} requests`,
            limit: quotas.requests,
            times: 0,
            disableResponseInspection: true
          }),
          HttpClient.withRateLimiter({ ...shared, key: `${name} tokens`, limit: quotas.tokens, tokens })
        )
      return Effect.map(modelAt(url, limited), (model) => ({ model, pending: 0 }))
    })

    return (_tenant: string, prompt: string) =>
      Stream.suspend((): Stream.Stream<string, unknown> => {
        const line = lines.reduce((shortest, other) => other.pending < shortest.pending ? other : shortest)
        if (line.pending >= MOST_PENDING) return Stream.fail("Too many calls are waiting")
        line.pending++
        return line.model.streamText({ prompt }).pipe(
          Stream.filter((part) => part.type === "text-delta"),
          Stream.map((part) => part.delta),
          Stream.provideService(Estimate, estimate(prompt)),
          Stream.ensuring(Effect.sync(() => line.pending--))
        )
      })
  })
