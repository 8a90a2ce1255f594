// Runs in a process of its own, so it may block its event loop.
import { Effect } from "effect"
import { WorkerPool } from "effect-bulkhead/workers"
import { type ReportRequest, Tasks } from "./tasks.ts"

const render = ({ kind }: ReportRequest) => {
  const orders = kind === "sales" ? 10_000_000 : Infinity
  const rows: Array<object> = []
  let cents = 0
  for (let order = 0; order < orders; order++) {
    cents += 500 + order % 4000
    if (kind === "oversized") rows.push(Array<number>(10_000).fill(cents))
  }
  return { orders, cents }
}

WorkerPool.serve(Tasks, Tasks.toLayer({ Render: (request) => Effect.sync(() => render(request)) }))
