import { Effect } from "effect"
import { WorkerPool } from "effect-bulkhead/workers"
import { Tasks } from "./workers/tasks.ts"

const program = Effect.gen(function*() {
  // #region pool
  const pool = yield* WorkerPool.make(Tasks, {
    name: "primes",
    entry: new URL("./workers/entry.ts", import.meta.url),
    size: { min: 1, max: 4 },
    queue: { size: 16, maxWait: "5 seconds" },
    timeout: "10 seconds"
  })
  // Fails with TooLarge | BulkheadError<"primes"> | WorkerPoolError | TimeoutError
  const count = yield* pool.run("CountPrimes", { below: 1_000_000 })
  // #endregion
  yield* Effect.log(`${count} primes`)
})

await Effect.runPromise(Effect.scoped(program))
