import { Effect } from "effect"
import { Dependency, Work } from "effect-bulkhead"
import { setTimeout } from "node:timers/promises"

class Courier extends Dependency.Service<Courier>()("courier", { timeout: "100 millis", bulkhead: { limit: 2 } }) {}

const call = Work.tryPromise(() => setTimeout(1000, "tomorrow")).pipe(
  Courier.protect,
  Effect.catch((error) => Effect.succeed(error._tag))
)

const threeCalls = Effect.all([call, call, call])
console.log(await Effect.runPromise(Effect.provide(threeCalls, Courier.layer)))
// [ 'TimeoutError', 'TimeoutError', 'BulkheadError' ]
