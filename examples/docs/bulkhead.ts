import { Effect, Stream } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { query } from "./shop/provider.ts"

await Effect.gen(function*() {
  // #region usage
  const bulkhead = yield* Bulkhead.make({ name: "db", limit: 8, queue: { size: 16, maxWait: "100 millis" } })

  // A permit for an effect, for a Scope, and for a Stream.
  yield* bulkhead(query)
  yield* Effect.scoped(Effect.andThen(bulkhead.scoped, query))
  yield* Stream.runDrain(bulkhead.stream(Stream.fromEffect(query)))

  yield* bulkhead(query).pipe(Effect.catchReason("BulkheadError", "Full", () => Effect.succeed([])))
  // #endregion
}).pipe(Effect.scoped, Effect.runPromise)
