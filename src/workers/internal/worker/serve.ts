import * as NodeWorkerRunner from "@effect/platform-node/NodeWorkerRunner"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import type * as RpcGroup from "effect/rpc/RpcGroup"
import * as RpcServer from "effect/rpc/RpcServer"
import { isMainThread } from "node:worker_threads"
import { trackFiber } from "../../../internal/extension/calls.ts"
import { withStacks } from "../../../internal/runtime/rpc.ts"
import { makeMemoryMonitor, type MemoryMessage } from "./memory.ts"
import { PendingPromises, trackPromises } from "./PendingPromises.ts"

/** The reply frees the parent's permit, so it is sent only when the last hold on the task is released. */
class Task {
  readonly promises = new PendingPromises()
  /** The parent has interrupted it, and so kills this worker if the reply takes longer than `killAfter`. */
  interrupted = false
  reply: Effect.Effect<void> | undefined = undefined
  isHeld = true

  release(): void {
    const { reply } = this
    this.isHeld = false
    if (reply === undefined) return
    // The result must not count as memory that the worker keeps.
    this.reply = undefined
    Effect.runFork(reply)
  }
}

export type Needs<Tasks extends Rpc.Any> = Rpc.ToHandler<Tasks> | Rpc.Middleware<Tasks> | Rpc.ServicesServer<Tasks>

const server = Effect.fnUntraced(function*<Tasks extends Rpc.Any>(tasks: RpcGroup.RpcGroup<Tasks>) {
  const protocol = yield* RpcServer.makeProtocolWorkerRunner
  const memory = makeMemoryMonitor()
  let current: Task | undefined
  yield* trackPromises

  /** The parent hears of a memory check before the reply, or it would hand this worker its next task at once. */
  const withMemoryCheck = (client: number, reply: Effect.Effect<void>): Effect.Effect<void> =>
    Effect.suspend(() => {
      if (memory === undefined || !memory.needsCheck()) return reply
      const tell = (message: MemoryMessage) => protocol.send(client, message as never)
      const check = Effect.flatMap(memory.isNearLimit, (nearLimit) => tell({ _tag: "MemoryCheckEnded", nearLimit }))
      return tell({ _tag: "MemoryCheckStarted" }).pipe(
        Effect.andThen(reply),
        Effect.andThen(Effect.sync(() => void setImmediate(() => Effect.runFork(check))))
      )
    })

  return yield* RpcServer.make(withStacks(tasks), {
    disableFatalDefects: true,
    onRequest: (task) =>
      Effect.withFiber((fiber) => {
        trackFiber(fiber, current = new Task())
        return current.promises.track(task)
      })
  }).pipe(Effect.provideService(RpcServer.Protocol, {
    ...protocol,
    // A process can transfer nothing, and collecting transferables has a cost for each request.
    supportsTransferables: !isMainThread,
    run: (receive) =>
      protocol.run((client, message) => {
        if (message._tag === "Interrupt" && current !== undefined) current.interrupted = true
        return receive(client, message)
      }),
    send: (client, message, transfers) =>
      Effect.suspend(() => {
        const send = protocol.send(client, message, transfers)
        const task = current
        if (task === undefined || !task.isHeld) return withMemoryCheck(client, send)
        // A reply that cannot be sent would leave the caller waiting for ever.
        const reply = Effect.catchCause(
          send,
          (cause) =>
            protocol.send(client, { _tag: "Defect", defect: `Could not send the result: ${Cause.pretty(cause)}` })
        )
        task.reply ??= Effect.andThen(
          Effect.suspend(() => task.interrupted ? task.promises.settled : Effect.void),
          withMemoryCheck(client, reply)
        )
        return Effect.void
      })
  }))
})

export const serve = <Tasks extends Rpc.Any, E>(
  tasks: RpcGroup.RpcGroup<Tasks>,
  handlers: Layer.Layer<Needs<Tasks>, E>
): void => {
  // The handlers are built first: starting the protocol tells the parent that this worker is ready.
  const main = server(tasks).pipe(Effect.scoped, Effect.provide(NodeWorkerRunner.layer), Effect.provide(handlers))
  Effect.runFork(main as Effect.Effect<never, unknown>).addObserver((exit) => {
    if (exit._tag === "Success" || Cause.hasInterruptsOnly(exit.cause)) return process.exit(0)
    // An uncaught error is the one report that reaches the parent from a thread and from a process alike.
    setImmediate(() => {
      throw new Error(`WorkerPool.serve failed: ${Cause.pretty(exit.cause)}`)
    })
  })
}
