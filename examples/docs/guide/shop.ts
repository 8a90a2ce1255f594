import { Effect, Layer } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"

export class Api extends Dependency.Service<Api>()("api", { bulkhead: { limit: 50 } }) {}

class Courier extends Dependency.Service<Courier>()("courier", {
  timeout: "1 second",
  bulkhead: { limit: 10, queue: { size: 10, maxWait: "100 millis" } },
  breaker: {},
  retry: { times: 2 },
  idempotent: true
}) {}

export const layer = Layer.merge(Api.layer, Courier.layer)

export const estimate = <A>(ask: (signal: AbortSignal) => Promise<A>) =>
  Work.tryPromise(ask).pipe(Courier.protect, Fallback.always(() => Effect.succeed("within a week")))
