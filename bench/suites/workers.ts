import { Effect, Exit, Scope } from "effect"
import { WorkerPool } from "effect-bulkhead/workers"
import { Rpc, RpcGroup } from "effect/rpc"
import * as Schema from "effect/Schema"
import { type Options, Tinypool } from "tinypool"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import type { Case, Trial } from "../harness/suite.ts"

// This file is also the entry of both pools' workers.

const Tasks = RpcGroup.make(Rpc.make("Echo", { payload: Schema.String, success: Schema.String }))

export default (text: string) => text

if (process.env.BENCH_WORKER !== undefined) WorkerPool.serve(Tasks, Tasks.toLayer({ Echo: Effect.succeed }))

const WORKERS = 2

type Isolation = "process" | "thread"

const ours = (isolation: Isolation, text: string, load: Load) => async (): Promise<Trial> => {
  const scope = Scope.makeUnsafe()
  const pool = WorkerPool.make(Tasks, {
    name: "echo",
    entry: import.meta.url,
    size: WORKERS,
    isolation,
    queue: { size: load.callers, maxWait: "Infinity" },
    env: { BENCH_WORKER: "" }
  })
  const setup = Effect.map(Scope.provide(pool, scope), ({ run }) => () => run("Echo", text))
  return { ...await effectTrial(load, setup)(), close: () => Effect.runPromise(Scope.close(scope, Exit.void)) }
}

const tinypool = (isolation: Isolation, text: string, load: Load, options?: Options) => async () => {
  const pool = new Tinypool({
    filename: import.meta.url,
    runtime: isolation === "process" ? "child_process" : "worker_threads",
    minThreads: WORKERS,
    maxThreads: WORKERS,
    maxQueue: load.callers,
    ...options
  })
  return { ...await promiseTrial(load, () => () => pool.run(text))(), close: () => pool.destroy() }
}

const loads = [
  ["100 B, 1 caller", 100, { calls: 1000, callers: 1 }],
  ["100 B, 10 callers", 100, { calls: 1000, callers: 10 }],
  ["100 kB, 1 caller", 100_000, { calls: 100, callers: 1 }],
  ["1 MB, 1 caller", 1_000_000, { calls: 20, callers: 1 }]
] as const

export const cases: ReadonlyArray<Case> = (["process", "thread"] as const).flatMap((isolation) =>
  loads.map(([name, length, load]) => {
    const text = "x".repeat(length)
    return {
      name: `Round trip to a ${isolation}, ${name}`,
      unit: "ns/task",
      contenders: {
        "effect-bulkhead": ours(isolation, text, load),
        "tinypool": tinypool(isolation, text, load),
        // By default tinypool sends JSON to processes, and its idle threads block, which stops their timers and sockets.
        "tinypool, same transport": tinypool(isolation, text, load, { serialization: "advanced", useAtomics: false })
      }
    }
  })
)
