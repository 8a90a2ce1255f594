import { Effect } from "effect"
import { Dependency, Fallback, Work } from "effect-bulkhead"

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  timeout: "2 seconds",
  bulkhead: { limit: 2 },
  breaker: {},
  retry: { times: 2 }
}) {}

const askProvider = () => new Promise<string>((resolve) => setTimeout(resolve, 300, "arrives on Tuesday"))

// Effect<string, UnknownError | TimeoutError, Delivery>: the fallback has removed the rejections.
const estimate = Work.tryPromise(askProvider).pipe(
  Delivery.protect,
  Fallback.when(Delivery.refused, () => Effect.succeed("no estimate"))
)

const threeAtOnce = Effect.all([estimate, estimate, estimate], { concurrency: "unbounded" })

console.log(await Effect.runPromise(threeAtOnce.pipe(Effect.provide(Delivery.layer))))
// [ 'arrives on Tuesday', 'arrives on Tuesday', 'no estimate' ]
