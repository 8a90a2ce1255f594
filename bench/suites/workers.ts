import { Effect, Exit, Scope } from "effect"
import { WorkerPool } from "effect-bulkhead/workers"
import { Rpc, RpcGroup } from "effect/rpc"
import * as Schema from "effect/Schema"
import { type Options, Tinypool } from "tinypool"
import { effectTrial, type Load, promiseTrial } from "../harness/callers.ts"
import type { Case, Trial } from "../harness/suite.ts"

// This file is also the entry of both pools' workers.

const Rows = Schema.Array(
  Schema.Struct({ id: Schema.Int, name: Schema.String, price: Schema.Finite, sold: Schema.Boolean })
)

const Tasks = RpcGroup.make(
  Rpc.make("Text", { payload: Schema.String, success: Schema.String }),
  Rpc.make("Rows", { payload: Rows, success: Rows })
)

type Payload = string | typeof Rows.Type

export default (payload: Payload) => payload

if (process.env.BENCH_WORKER !== undefined) {
  WorkerPool.serve(Tasks, Tasks.toLayer({ Text: Effect.succeed, Rows: Effect.succeed }))
}

const WORKERS = 2

type Isolation = "process" | "thread"

const ours = (isolation: Isolation, payload: Payload, load: Load) => async (): Promise<Trial> => {
  const scope = Scope.makeUnsafe()
  const pool = WorkerPool.make(Tasks, {
    name: "echo",
    entry: import.meta.url,
    size: WORKERS,
    isolation,
    queue: { size: load.callers, maxWait: "Infinity" },
    env: { BENCH_WORKER: "" }
  })
  const setup = Effect.map(
    Scope.provide(pool, scope),
    ({ run }) => () => typeof payload === "string" ? run("Text", payload) : run("Rows", payload)
  )
  return { ...await effectTrial(load, setup)(), close: () => Effect.runPromise(Scope.close(scope, Exit.void)) }
}

const tinypool = (isolation: Isolation, payload: Payload, load: Load, options?: Options) => async () => {
  const pool = new Tinypool({
    filename: import.meta.url,
    runtime: isolation === "process" ? "child_process" : "worker_threads",
    minThreads: WORKERS,
    maxThreads: WORKERS,
    maxQueue: load.callers,
    ...options
  })
  return { ...await promiseTrial(load, () => () => pool.run(payload))(), close: () => pool.destroy() }
}

const text = (bytes: number): Payload => "x".repeat(bytes)

/** A row is about 60 bytes as JSON. */
const rows = (bytes: number): Payload =>
  Array.from({ length: bytes / 60 }, (_, id) => ({ id, name: `Product ${id}`, price: id / 4, sold: id % 3 === 0 }))

const loads = [
  ["100 B, 1 caller", () => text(100), { calls: 1000, callers: 1 }],
  ["100 B, 10 callers", () => text(100), { calls: 1000, callers: 10 }],
  ["10 kB, 10 callers", () => text(10_000), { calls: 500, callers: 10 }],
  ["1 MB, 10 callers", () => text(1_000_000), { calls: 20, callers: 10 }],
  ["10 kB of rows, 10 callers", () => rows(10_000), { calls: 100, callers: 10 }],
  ["1 MB of rows, 2 callers", () => rows(1_000_000), { calls: 2, callers: 2 }]
] as const

export const cases: ReadonlyArray<Case> = (["process", "thread"] as const).flatMap((isolation) =>
  loads.map(([name, makePayload, load]) => {
    const payload = makePayload()
    return {
      name: `Round trip to a ${isolation}, ${name}`,
      unit: "ns/task",
      contenders: {
        "effect-bulkhead": ours(isolation, payload, load),
        "tinypool": tinypool(isolation, payload, load),
        // By default tinypool sends JSON to processes, and its idle threads block, which stops their timers and sockets.
        "tinypool, same transport": tinypool(isolation, payload, load, { serialization: "advanced", useAtomics: false })
      }
    }
  })
)
