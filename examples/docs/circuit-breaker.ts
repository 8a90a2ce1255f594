import { Effect, Schedule } from "effect"
import { CircuitBreaker, Dependency } from "effect-bulkhead"

const quote = Effect.succeed(499)
const post = (url: URL) => Effect.log(`POST ${url.href}`)

const alone = Effect.gen(function*() {
  // #region usage
  const breaker = yield* CircuitBreaker.make({
    name: "delivery",
    window: { duration: "30 seconds" },
    slowCall: { duration: "1 second", rate: 0.8 },
    openFor: Schedule.min([Schedule.exponential("5 seconds"), Schedule.spaced("2 minutes")])
  })
  yield* breaker(quote)

  yield* breaker.forceOpen
  yield* Effect.log(yield* breaker.state) // ForcedOpen
  yield* breaker.reset
  // #endregion
})

// #region keys
class Webhooks extends Dependency.Service<Webhooks>()("webhooks", { timeout: "5 seconds", breaker: {} }) {}

const deliver = (url: URL) => post(url).pipe(Webhooks.with({ key: url.host }))
// #endregion

await Effect.all([alone, deliver(new URL("https://example.com/orders"))]).pipe(
  Effect.scoped,
  Effect.provide(Webhooks.layer),
  Effect.runPromise
)
