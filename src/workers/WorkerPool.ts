/**
 * Runs typed tasks in other processes or threads, so that code which blocks the event loop, exhausts its heap or
 * crashes takes only its own worker with it.
 *
 * @module
 */
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { identity } from "effect/Function"
import type * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import type * as RpcGroup from "effect/rpc/RpcGroup"
import * as Scope from "effect/Scope"
import * as Bulkhead from "../Bulkhead.ts"
import type { Wrap } from "../internal/extension/calls.ts"
import { FixedOptions } from "../internal/extension/options.ts"
import { check } from "../internal/options/check.ts"
import * as Timeout from "../Timeout.ts"
import { poolOptions, settingsOf } from "./internal/pool/options.ts"
import { makePool } from "./internal/pool/Pool.ts"
import { illegal, tasksOf } from "./internal/pool/tasks.ts"
import { type Reason, WorkerPoolError } from "./internal/pool/WorkerPoolError.ts"
import * as server from "./internal/worker/serve.ts"

/** A worker could not start, or died under a task. `reason._tag` is `StartFailed`, `Crashed` or `OutOfMemory`. */
export { WorkerPoolError }

/** A pool that grows on demand. */
export interface Size {
  readonly min: number
  readonly max: number
  /** How long a worker above `min` may be idle. Default: 60 seconds. */
  readonly idleTimeout?: Duration.Input | undefined
}

/** The options of `make`: a bulkhead's, with `size` in place of `limit`, and these. */
export interface Options<Name extends string = string, Partition extends string = string>
  extends Omit<Bulkhead.Options<Name, Partition>, "limit">
{
  /**
   * The file that calls `serve`, as a file URL or an absolute path.
   *
   * A TypeScript entry is loaded by the `tsx` installed in its project, and otherwise by Node itself (22.18 or later).
   */
  readonly entry: URL | string
  /** How many workers there are, up to 1,024. Each runs one task at a time. */
  readonly size: number | Size
  /**
   * A thread that runs out of memory can abort the whole process. Default: `"process"`.
   *
   * A thread that is blocked in native code cannot be killed. A parent's `--max-heap-size` replaces a thread's
   * `heapLimitMb` during a task.
   */
  readonly isolation?: "process" | "thread" | undefined
  /**
   * Each worker's JavaScript heap, from 32. Default: 512.
   *
   * It holds whatever heap size the parent's flags or `NODE_OPTIONS` set.
   *
   * A worker that ends a task with over half of its first free memory in use collects its garbage. It is then replaced
   * if its tasks have kept over 40% of that memory, or if what they keep is growing and the next task would peak above
   * 80%. What the worker's Layer loads does not count as kept, so load large data there and not in the first task.
   */
  readonly heapLimitMb?: number | undefined
  /**
   * Each worker process's resident memory, Buffers included, from 128. A thread's heap and Buffers are held to it only
   * between tasks. Default: twice `heapLimitMb`, plus 160.
   *
   * A thread of the worker's own watches it, so it holds while a task blocks the event loop, though a fast allocation
   * can pass it for a few milliseconds. Processes that tasks start do not count. The error's reason has `memoryLimitMb`
   * when this was the limit. A process that the kernel kills first reads as `Crashed`.
   */
  readonly memoryLimitMb?: number | undefined
  /** For one task, from when a worker receives it. Default: none. */
  readonly timeout?: Duration.Input | undefined
  /** How long an interrupted task, or a worker that is told to close, has before it is killed. Default: 1 second. */
  readonly killAfter?: Duration.Input | undefined
  /** How long a worker may take to become ready. Default: 30 seconds. */
  readonly startTimeout?: Duration.Input | undefined
  /** Added to the environment that workers inherit. */
  readonly env?: Readonly<Record<string, string>> | undefined
  /**
   * Node.js options for workers. The parent's own are not passed on.
   *
   * `NODE_OPTIONS` is passed on, less its heap sizes.
   */
  readonly execArgv?: ReadonlyArray<string> | undefined
}

/** The stats of the pool's bulkhead, and of its workers. */
export interface Stats extends Bulkhead.Stats {
  /** Alive now, starting ones included. */
  readonly workers: number
  /** Workers that became ready, since the pool was made. */
  readonly started: number
  /** Workers that were replaced between tasks because they were near a memory limit. */
  readonly recycled: number
  /** Workers that failed, or were killed for ignoring an interruption. */
  readonly lost: Readonly<Record<Reason["_tag"] | "Killed", number>>
}

/** Runs `Tasks` on workers. `Adds` is `TimeoutError` for a pool with a `timeout`. */
export interface WorkerPool<
  Tasks extends Rpc.Any,
  Name extends string = string,
  Adds = never,
  Partition extends string = never
> {
  /**
   * Runs one task. An interrupted caller leaves at once, and the permit is held until the task or its worker ends.
   *
   * A task has ended when its finalizers, child fibers, `Work.promise` calls and `Work.hold` scopes have, and its
   * result is sent only then. An interrupted task also waits for its plain `Effect.promise` calls, so that none runs
   * beside the worker's next task. The caller's span is the parent of the task's.
   *
   * Values are copied as their Schema's JSON form. For bytes, `Transferable.Uint8Array` from `effect/workers` avoids
   * base64. A task that throws, or a value that does not fit its Schema, is a defect. A thrown error keeps the worker's
   * stack.
   */
  readonly run: <const Tag extends Tasks["_tag"]>(
    tag: Tag,
    payload: Rpc.Payload<Rpc.ExtractTag<Tasks, Tag>>,
    options?: Omit<Bulkhead.CallOptions<Partition>, "weight">
  ) => Effect.Effect<
    Rpc.Success<Rpc.ExtractTag<Tasks, Tag>>,
    Rpc.Error<Rpc.ExtractTag<Tasks, Tag>> | Bulkhead.BulkheadError<Name> | WorkerPoolError | Adds,
    Rpc.ServicesClient<Rpc.ExtractTag<Tasks, Tag>>
  >
  readonly stats: Effect.Effect<Stats>
  /** Closes for good: drains as a bulkhead does, then stops the workers and waits until they are dead. */
  readonly drain: Effect.Effect<void>
}

const open = Effect.fnUntraced(function*(group: RpcGroup.RpcGroup<Rpc.Any>, input: Options) {
  const options = yield* check("worker pool", poolOptions, input)
  const { description, drain, name, partitions, perKey, queue, stuckAfter } = options
  const settings = settingsOf(options)
  const tasks = yield* tasksOf(group.requests)
  // The workers' scope comes first, so that it closes after the bulkhead has drained.
  const workers = yield* Scope.fork(yield* Effect.scope)
  const timeout: Wrap = options.timeout === undefined ? identity : yield* Timeout.make(options.timeout, { name })
  const limit = settings.max
  const bulkhead = yield* Bulkhead.make({ name, description, limit, queue, drain, stuckAfter, partitions, perKey })
    .pipe(
      // More permits would start no more workers, and their holders would wait for one with no time limit.
      Effect.provideService(FixedOptions, ["bulkhead.limit"])
    )
  const pool = yield* Scope.provide(makePool(settings), workers)

  return {
    run: (tag: string, payload: unknown, call?: Bulkhead.CallOptions) => {
      const task = tasks.get(tag)
      if (task === undefined) {
        const known = [...tasks.keys()].join(", ")
        return illegal(
          `Worker pool ${JSON.stringify(name)} has no task ${JSON.stringify(tag)}: expected one of ${known}`
        )
      }
      const reply = Effect.flatMap(
        task.request(payload),
        (request) => pool.withWorker((worker) => timeout(worker.call(request)) as ReturnType<typeof worker.call>)
      )
      return (call === undefined ? bulkhead : bulkhead.with(call))(Effect.flatMap(reply, task.result))
    },
    stats: Effect.map(bulkhead.stats, (stats): Stats => ({
      ...stats,
      workers: pool.stats.live.size,
      started: pool.stats.started,
      recycled: pool.stats.recycled,
      lost: { ...pool.stats.lost }
    })),
    drain: Effect.andThen(bulkhead.drain, pool.stats.close())
  }
})

/**
 * Makes a pool, and waits until its minimum of workers is ready. No worker outlives the Scope.
 *
 * Closing the Scope drains the bulkhead, gives the workers `killAfter` to run their finalizers, kills the rest and
 * returns when all are dead. A worker process dies with its parent, even one that gets SIGKILL. Except on Windows, the
 * processes that its tasks started die with it. A worker ignores SIGINT and SIGTERM, which leaves the draining to the
 * parent. An idle pool does not keep the parent alive.
 *
 * The pool reads as degraded while its last worker could not start, and the next call tries again. Streaming Rpcs and
 * client middleware are not supported. Under TestClock, `timeout` and an interrupted task's `killAfter` follow the
 * test's clock, while workers start, idle and stop in real time.
 *
 * @example
 * const pool = yield* WorkerPool.make(Tasks, { name: "reports", entry: new URL("worker.js", import.meta.url), size: 2 })
 * const pages = yield* pool.run("Render", { month: "2027-01" })
 */
export const make = <
  Tasks extends Rpc.Any,
  const Name extends string,
  const Partition extends string = never,
  Limit extends Duration.Input | undefined = undefined
>(
  tasks: RpcGroup.RpcGroup<Tasks>,
  options: Options<Name, Partition> & { readonly timeout?: Limit }
): Effect.Effect<
  WorkerPool<Tasks, Name, Limit extends undefined ? never : Cause.TimeoutError, Partition>,
  WorkerPoolError,
  Scope.Scope
> =>
  // A pool that fails to start leaves nothing behind in the caller's Scope, which may go on to try again.
  Effect.flatMap(
    Effect.flatMap(Effect.scope, (outer) => Scope.fork(outer)),
    (scope) =>
      Scope.provide(open(tasks as never, options), scope).pipe(
        Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause)))
      )
  ) as never

/**
 * Makes this process or thread a worker. Call it once, in the pool's `entry`. The Layer is built when the worker
 * starts, and released when it stops.
 *
 * A worker does not inherit the parent's logger, log level or tracer: provide them in this Layer. Its output goes to
 * the parent's stdout and stderr.
 *
 * @example
 * WorkerPool.serve(Tasks, Tasks.toLayer({ Render: ({ month }) => Effect.sync(() => render(month)) }))
 */
export const serve: <Tasks extends Rpc.Any, E>(
  tasks: RpcGroup.RpcGroup<Tasks>,
  handlers: Layer.Layer<NoInfer<Rpc.ToHandler<Tasks> | Rpc.Middleware<Tasks> | Rpc.ServicesServer<Tasks>>, E>
) => void = server.serve
