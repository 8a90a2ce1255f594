import { Effect, Schedule, Schema } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { Jobs, WorkerPool } from "effect-bulkhead/workers"
import { Tasks } from "./workers/tasks.ts"

// #region jobs
const hasEnded = (state?: Jobs.State<number, unknown>) => state?._tag === "Succeeded" || state?._tag === "Failed"

const program = Effect.gen(function*() {
  const entry = new URL("./workers/entry.ts", import.meta.url)
  const pool = yield* WorkerPool.make(Tasks, { name: "report-workers", entry, size: 2, timeout: "1 minute" })
  const states = new Map<string, Jobs.State<number, unknown>>()

  const reports = yield* Jobs.make({
    name: "reports",
    schema: Schema.Struct({ below: Schema.Int }),
    bulkhead: yield* Bulkhead.make({ name: "reports", limit: 2 }),
    run: (job) => pool.run("CountPrimes", job),
    onState: (state, _job, { id }) => Effect.sync(() => states.set(id, state))
  })

  const id = crypto.randomUUID()
  // Before the offer, since the job may start at once. A known id keeps its record, since its offer is ignored.
  if (!states.has(id)) states.set(id, { _tag: "Waiting" })
  yield* reports.offer({ below: 1_000_000 }, { id })

  yield* Effect.sync(() => states.get(id)).pipe(
    Effect.repeat({ schedule: Schedule.spaced("50 millis"), until: hasEnded }),
    Effect.tap((state) => Effect.log(state))
  )
})

await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(Jobs.layerMemory)))
// #endregion
