import * as Effect from "effect/Effect"
import { counter, gauge, type Kind } from "../../../internal/extension/telemetry.ts"
import type { Worker } from "./Worker.ts"

/** A pool's live workers and its running totals, which metrics and `stats` read on demand. */
export class PoolStats {
  /** Every worker that is not known to be dead, starting ones included. */
  readonly live: Set<Worker> = new Set()
  readonly lost: Record<"StartFailed" | "Crashed" | "OutOfMemory" | "Killed", number> = {
    StartFailed: 0,
    Crashed: 0,
    OutOfMemory: 0,
    Killed: 0
  }
  started = 0
  recycled = 0
  lastStartFailed = false
  closed = false

  /** Stops all the workers at once, so that closing takes one `killAfter` however many there are. */
  close(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.closed = true
      return Effect.forEach([...this.live], (worker) => worker.stop(), { concurrency: "unbounded", discard: true })
    })
  }
}

export const poolKind: Kind<PoolStats> = {
  id: "worker pool",
  series: ({ lost }) => [
    gauge("workers.live", "Workers alive, starting ones included", (stats) => stats.live.size),
    counter("workers.started", "Workers that became ready", (stats) => stats.started),
    counter("workers.recycled", "Workers replaced between tasks, near a memory limit", (stats) => stats.recycled),
    ...(Object.keys(lost) as Array<keyof typeof lost>).map((reason) =>
      counter("workers.lost", "Workers that failed or were killed", (stats: PoolStats) => stats.lost[reason], {
        reason
      })
    )
  ],
  status: (stats) => ({ problems: stats.lastStartFailed ? ["the last worker could not start"] : [] })
}
