import { Effect } from "effect"
import { Bulkhead, Dependency, Limit } from "effect-bulkhead"
import { query } from "./shop/provider.ts"

// #region usage
class Search extends Dependency.Service<Search>()("search", {
  timeout: "2 seconds",
  bulkhead: { limit: Limit.adaptive({ min: 4, max: 200 }) }
}) {}

const results = Search.protect(query)
// #endregion

// #region own
const additive: Limit.Limit = {
  min: 1,
  max: 100,
  // Runs once for each bulkhead, so the state inside is that bulkhead's own.
  algorithm: ({ initial, max, min }) => {
    let limit = initial
    return ({ inFlight, outcome }) => {
      if (outcome === "timedOut") limit = Math.max(min, limit * 0.9)
      else if (outcome === "succeeded" && inFlight * 2 >= limit) limit = Math.min(max, limit + 1 / limit)
      return limit
    }
  }
}
// #endregion

await Effect.gen(function*() {
  yield* results
  const bulkhead = yield* Bulkhead.make({ name: "db", limit: additive })
  yield* Effect.log(yield* bulkhead(query))
}).pipe(Effect.provide(Search.layer), Effect.scoped, Effect.runPromise)
