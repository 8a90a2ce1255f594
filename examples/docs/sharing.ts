import { Effect } from "effect"
import { Dependency } from "effect-bulkhead"
import { query } from "./shop/provider.ts"

// #region usage
class Db extends Dependency.Service<Db>()("db", {
  bulkhead: {
    limit: 40,
    queue: { size: 200, maxWait: "1 second" },
    partitions: { checkout: { reserved: 10 }, reports: { max: 8 } },
    perKey: { limit: 4, queue: 8 }
  }
}) {}

const order = (tenant: string) => query.pipe(Db.with({ partition: "checkout", key: tenant, priority: "high" }))
const report = (tenant: string) => query.pipe(Db.with({ partition: "reports", key: tenant, weight: 2 }))
// #endregion

await Effect.runPromise(Effect.provide(Effect.all([order("acme"), report("acme")]), Db.layer))
