import { Effect } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Fallback, Retry, Timeout } from "effect-bulkhead"
import { NoSuchAddress, query, quote } from "./shop/provider.ts"

// #region timeout
class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds", // for each attempt, once it has a permit
  deadline: "5 seconds", // for the whole call, with its waits and retries
  bulkhead: { limit: 8 },
  retry: { times: 2 }
}) {}
// #endregion

// #region retry
class Prices extends Dependency.Service<Prices>()("prices", {
  timeout: "1 second",
  retry: { times: 2 }, // up to three attempts
  idempotent: true
}) {}
// #endregion

// #region hedge
class Search extends Dependency.Service<Search>()("search", {
  bulkhead: { limit: 20 },
  hedge: { percentile: 95, delay: "200 millis" },
  idempotent: true
}) {}
// #endregion

const fallbacks = Effect.gen(function*() {
  // #region fallback
  const flatRate = () => Effect.succeed(599)

  yield* quote.pipe(Delivery.protect, Fallback.when(Delivery.refused, flatRate))
  yield* quote.pipe(Delivery.protect, Fallback.tag("TimeoutError", flatRate))
  // #endregion

  // #region lastGood
  const lastGood = yield* Fallback.lastGood<number>({
    maxEntries: 10_000,
    maxAge: "10 minutes",
    classify: (error) => error instanceof NoSuchAddress ? "answer" : undefined
  })

  const answer = yield* quote.pipe(Delivery.protect, lastGood("postcode-1011"))
  if (answer._tag === "Stale") yield* Effect.log("Serving an old quote", answer.value, answer.age)
  // #endregion
})

const composed = Effect.gen(function*() {
  // #region pipe
  const timeout = yield* Timeout.make("2 seconds")
  const bulkhead = yield* Bulkhead.make({ name: "courier", limit: 8 })
  const breaker = yield* CircuitBreaker.make({ name: "courier" })
  const retry = yield* Retry.make({ times: 2, idempotent: true })

  yield* quote.pipe(timeout, bulkhead, breaker, retry)
  // #endregion
})

await Effect.all([Prices.protect(quote), Search.protect(query), fallbacks, composed]).pipe(
  Effect.scoped,
  Effect.provide([Delivery.layer, Prices.layer, Search.layer]),
  Effect.runPromise
)
