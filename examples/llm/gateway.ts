import { Effect, Stream } from "effect"
import { Balancer, RateLimit } from "effect-bulkhead"
import { estimate, type Provider, used } from "./model.ts"

// #region gateway
export const makeGateway = Effect.fn(function*(providers: Record<string, Provider>) {
  const llm = yield* Balancer.make({
    name: "llm",
    members: providers,
    pick: "in-order",
    each: ({ requests, tokens, window }) => ({
      timeout: "5 seconds",
      rateLimit: {
        limit: requests,
        window,
        quotas: { tokens: { limit: tokens, window } },
        queue: { size: 50, maxWait: "15 seconds" }
      }
    }),
    retry: { times: 2 },
    idempotent: true
  })

  return (tenant: string, prompt: string) =>
    llm.with({ key: tenant, cost: { tokens: estimate(prompt) } }).stream(({ model }) =>
      model.streamText({ prompt }).pipe(
        Stream.tap((part) => part.type === "finish" ? RateLimit.report({ tokens: used(part.usage) }) : Effect.void),
        Stream.filter((part) => part.type === "text-delta"),
        Stream.map((part) => part.delta)
      )
    )
})
// #endregion
