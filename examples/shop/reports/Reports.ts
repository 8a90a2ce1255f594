import { Config, Context, Data, Duration, Effect, Layer } from "effect"
import { Jobs, WorkerPool } from "effect-bulkhead/workers"
import { Persistence } from "effect/persistence"
import { Rendering } from "../policies.ts"
import { ReportRequest, Tasks } from "./tasks.ts"

const MAX_UNFINISHED = 100
const MAX_FINISHED = 1000

export class TooManyReports extends Data.TaggedError("TooManyReports") {}

const make = Effect.gen(function*() {
  const records = yield* Persistence.BackingPersistence.use(({ make }) => make("shop-reports"))
  const unfinished = new Set<string>()
  const finished: Array<string> = []

  const record = Effect.fnUntraced(function*(id: string, state: Jobs.State<object, unknown>) {
    const result = state._tag === "Succeeded" ? { result: state.value } : {}
    yield* records.set(id, { id, state: state._tag.toLowerCase(), ...result }, Duration.days(1))
    if (state._tag === "Waiting" || state._tag === "Running") return
    unfinished.delete(id)
    if (finished.push(id) > MAX_FINISHED) yield* records.remove(finished.shift()!)
  }, Effect.orDie)

  const { bulkhead } = yield* Rendering
  const pool = yield* WorkerPool.make(Tasks, {
    name: "report-workers",
    entry: new URL("worker.ts", import.meta.url),
    size: { min: 0, max: Math.max(1, (yield* bulkhead.stats).limit) },
    heapLimitMb: 128,
    timeout: yield* Config.withDefault(Config.Duration("REPORT_TIMEOUT"), Duration.seconds(10))
  })
  const jobs = yield* Jobs.make({
    name: "reports",
    schema: ReportRequest,
    bulkhead,
    maxAttempts: 2,
    run: (request) => pool.run("Render", request),
    onState: (state, _, { id }) => record(id, state)
  })

  const request = Effect.fnUntraced(function*(request: ReportRequest) {
    if (unfinished.size >= MAX_UNFINISHED) return yield* new TooManyReports()
    const id = crypto.randomUUID()
    unfinished.add(id)
    // Recorded first, since the job may start at once.
    yield* record(id, { _tag: "Waiting" }).pipe(
      Effect.andThen(Effect.orDie(jobs.offer(request, { id }))),
      Effect.onError(() => Effect.sync(() => unfinished.delete(id)))
    )
    return id
  })

  return { request, find: (id: string) => Effect.orDie(records.get(id)) }
})

/** Reports are jobs in a queue. Asking for one only stores it, so no request waits for a worker. */
export class Reports extends Context.Service<Reports, Effect.Success<typeof make>>()("shop/Reports") {
  static readonly layer = Layer.effect(Reports, make)
}
