import { Effect, type Scope } from "effect"
import { Bulkhead, CircuitBreaker, Fallback, Hedge, Policy, Rejection, Retry, Timeout } from "effect-bulkhead"
import { NoSuchAddress, query, quote } from "./shop/provider.ts"

const timeouts = Effect.gen(function*() {
  // #region timeout
  const timeout = yield* Timeout.make("2 seconds", { name: "delivery" })
  yield* timeout(quote)

  // This work borrows nothing from its caller, so the caller need not wait for its clean-up.
  const strict = yield* Timeout.make("200 millis", { abandon: true })
  yield* strict(quote)
  // #endregion
})

const retries = Effect.gen(function*() {
  // #region retry
  const retry = yield* Retry.make({ times: 2, idempotent: true })
  yield* retry(quote)
  // #endregion
})

const hedges = Effect.gen(function*() {
  // #region hedge
  const bulkhead = yield* Bulkhead.make({ name: "search", limit: 20 })
  const hedge = yield* Hedge.make({ name: "search", percentile: 95 })
  yield* query.pipe(bulkhead, hedge)
  // #endregion
})

const fallbacks = Effect.gen(function*() {
  const bulkhead = yield* Bulkhead.make({ name: "delivery", limit: 8 })
  // #region fallback
  const flatRate = () => Effect.succeed(599)

  yield* quote.pipe(bulkhead, Fallback.when(Rejection.from("delivery"), flatRate))
  yield* quote.pipe(Fallback.tag("QuoteError", (error) => Effect.andThen(Effect.logWarning(error.cause), flatRate)))
  // #endregion

  // #region lastGood
  const lastGood = yield* Fallback.lastGood<number>({
    maxEntries: 10_000,
    maxAge: "10 minutes",
    classify: (error) => error instanceof NoSuchAddress ? "answer" : undefined
  })

  const answer = yield* quote.pipe(bulkhead, lastGood("postcode-1011"))
  if (answer._tag === "Stale") yield* Effect.log("Serving an old quote", answer.value, answer.age)
  // #endregion
})

const composed = Effect.gen(function*() {
  // #region pipe
  const timeout = yield* Timeout.make("2 seconds")
  const bulkhead = yield* Bulkhead.make({ name: "delivery", limit: 8 })
  const breaker = yield* CircuitBreaker.make({ name: "delivery" })
  const retry = yield* Retry.make({ times: 2, idempotent: true })

  yield* quote.pipe(timeout, bulkhead, breaker, retry)

  const protect = Policy.pipeline(timeout, bulkhead, breaker, retry)
  yield* protect(quote)
  // #endregion

  // #region own
  const traced = Policy.make((work) => Effect.withSpan(work, "delivery"))
  const knownAddress = Policy.make<NoSuchAddress>((work) =>
    Effect.tap(work, (value) => value === undefined ? Effect.fail(new NoSuchAddress()) : Effect.void)
  )
  yield* quote.pipe(Policy.pipeline(knownAddress, protect, traced))
  // #endregion
})

for (const example of [timeouts, retries, hedges, fallbacks, composed]) {
  await Effect.runPromise(Effect.scoped<unknown, unknown, Scope.Scope>(example))
}
