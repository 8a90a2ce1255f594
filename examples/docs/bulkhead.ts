import { Effect } from "effect"
import { Bulkhead, Dependency } from "effect-bulkhead"
import { query } from "./shop/provider.ts"

// #region usage
class Search extends Dependency.Service<Search>()("search", {
  timeout: "2 seconds",
  bulkhead: { limit: 8, queue: { size: 16, maxWait: "100 millis" } }
}) {}

const results = query.pipe(Search.protect, Effect.catchTag("BulkheadError", () => Effect.succeed([])))
// #endregion

await Effect.gen(function*() {
  yield* results
  // #region alone
  const bulkhead = yield* Bulkhead.make({ name: "db", limit: 8 })

  yield* bulkhead(query) // A permit for one Effect.
  yield* bulkhead.scoped // A permit until the Scope closes.
  yield* bulkhead.resize(12)
  const { active, queued, rejected } = yield* bulkhead.stats
  // #endregion
  yield* Effect.log({ active, queued, rejected })
}).pipe(Effect.scoped, Effect.provide(Search.layer), Effect.runPromise)
