import { Effect } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { query } from "./shop/provider.ts"

const tenant = "acme"

await Effect.gen(function*() {
  // #region usage
  const db = yield* Bulkhead.make({
    name: "db",
    limit: 40,
    queue: { size: 200, maxWait: "1 second" },
    partitions: { checkout: { reserved: 10 }, reports: { max: 8, queue: 20 } },
    perKey: { limit: 4, queue: 8 }
  })

  yield* query.pipe(db.with({ partition: "checkout", key: tenant, priority: "high" }))
  yield* query.pipe(db.with({ partition: "reports", key: tenant, weight: 2 }))
  // #endregion
}).pipe(Effect.scoped, Effect.runPromise)
