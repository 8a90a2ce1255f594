import { Effect } from "effect"
import { Dependency, Limit } from "effect-bulkhead"
import { query } from "./shop/provider.ts"

// #region usage
class Search extends Dependency.Service<Search>()("search", {
  timeout: "2 seconds",
  bulkhead: { limit: Limit.adaptive({ min: 4, max: 200 }) }
}) {}

const results = Search.protect(query)
// #endregion

await Effect.runPromise(Effect.provide(results, Search.layer))
