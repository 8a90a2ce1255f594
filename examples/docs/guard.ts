import { Effect, Stream } from "effect"
import { Dependency, Fallback } from "effect-bulkhead"
import { Throttle } from "../throttle/Throttle.ts"

const query = Effect.succeed(["boots"])

// #region usage
class Search extends Dependency.Service<Search>()("search", {
  timeout: "1 second",
  guards: [Throttle({ k: 1.5 })]
}) {}

// Before the fallback, it fails with TimeoutError | GuardError<"search", "throttle", "Throttled" | ...>
const results = query.pipe(Search.protect, Fallback.when(Search.refused, () => Effect.succeed([])))

const alone = Effect.gen(function*() {
  const throttle = yield* Throttle.make({ name: "suggestions" })
  yield* throttle(query)
  yield* Stream.runDrain(throttle.stream(Stream.make("b", "bo")))
  return yield* throttle.stats // { admitted: 2, rejected: 0, gauges: { refusalRate: 0 }, ... }
})
// #endregion

await Effect.all([results, alone]).pipe(
  Effect.flatMap(Effect.log),
  Effect.scoped,
  Effect.provide(Search.layer),
  Effect.runPromise
)
