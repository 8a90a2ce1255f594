import { type Cause, Context, type Duration, Effect, Layer, Schema, type Scope } from "effect"
import type { Bulkhead } from "effect-bulkhead"
import { Jobs, WorkerPool } from "effect-bulkhead/workers"
import type { PersistedQueue } from "effect/persistence"
import { Rpc, RpcGroup } from "effect/rpc"
import { exactly } from "../types/exactly.ts"
import { type Declined, Tasks } from "./fixtures/tasks.ts"

class Db extends Context.Service<Db, { readonly rows: number }>()("Db") {}
class Mail extends Context.Service<Mail, { readonly from: string }>()("Mail") {}

declare const entry: URL
declare const maybe: Duration.Input | undefined
declare const bulkhead: Bulkhead.Bulkhead<"reports">

type Always = Bulkhead.BulkheadError<"pool"> | WorkerPool.WorkerPoolError

export const pools = Effect.gen(function*() {
  const pool = yield* WorkerPool.make(Tasks, { name: "pool", entry, size: 2, partitions: { bulk: { max: 1 } } })
  exactly<bigint, Always>()(pool.run("Double", 1n, { partition: "bulk" }))
  exactly<void, Always | Declined>()(pool.run("Decline", new Date()))
  // @ts-expect-error: not a task
  yield* pool.run("Triple", 1n)
  // @ts-expect-error: the wrong payload
  yield* pool.run("Double", 1)
  // @ts-expect-error: not a partition
  yield* pool.run("Double", 1n, { partition: "other" })
  // @ts-expect-error: a task takes one worker
  yield* pool.run("Double", 1n, { weight: 2 })

  const timed = yield* WorkerPool.make(Tasks, { name: "pool", entry, size: 2, timeout: "1 second" })
  exactly<bigint, Always | Cause.TimeoutError>()(timed.run("Double", 1n))
  const perhaps = yield* WorkerPool.make(Tasks, { name: "pool", entry, size: 2, timeout: maybe })
  exactly<bigint, Always | Cause.TimeoutError>()(perhaps.run("Double", 1n))
  const options: WorkerPool.Options<"pool"> = { name: "pool", entry, size: 2 }
  const unknown = yield* WorkerPool.make(Tasks, options)
  exactly<bigint, Always | Cause.TimeoutError>()(unknown.run("Double", 1n))
})

export const entries = () => {
  const Count = RpcGroup.make(Rpc.make("Count", { success: Schema.Int }))
  const handlers = Count.toLayer({ Count: () => Db.useSync((db) => db.rows) })
  WorkerPool.serve(Count, Layer.provide(handlers, Layer.succeed(Db, { rows: 1 })))
  // @ts-expect-error: Db is missing
  WorkerPool.serve(Count, handlers)
  // @ts-expect-error: the handlers are missing
  WorkerPool.serve(Count, Layer.empty)
}

exactly<Jobs.Jobs<number>, never, Db | Mail | PersistedQueue.PersistedQueueFactory | Scope.Scope>()(Jobs.make({
  name: "reports",
  schema: Schema.Int,
  bulkhead,
  run: (job) => Effect.flatMap(Db, (db) => db.rows > job ? Effect.succeed("done") : Effect.fail("empty" as const)),
  onState: (state) => {
    if (state._tag === "Succeeded") exactly<string>()(Effect.succeed(state.value))
    if (state._tag === "Failed") {
      exactly<never, "empty" | Bulkhead.BulkheadError<"reports">>()(Effect.failCause(state.cause))
    }
    return Effect.asVoid(Mail)
  }
}))
