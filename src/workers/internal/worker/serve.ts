import * as NodeWorkerRunner from "@effect/platform-node/NodeWorkerRunner"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import * as RpcGroup from "effect/rpc/RpcGroup"
import * as RpcServer from "effect/rpc/RpcServer"
import * as Schema from "effect/Schema"
import { isMainThread } from "node:worker_threads"
import { Current, Frame } from "../../../internal/kernel/Frame.ts"
import { clockOf } from "../../../internal/runtime/clock.ts"

/** Stands in for the parent's permit: the reply, which frees that permit, waits for the last hold on the task. */
class TaskFrame extends Frame {
  reply: Effect.Effect<void> | undefined = undefined

  override drop(now?: number): void {
    super.drop(now)
    if (this.holds === 0 && this.reply !== undefined) Effect.runFork(this.reply)
  }
}

export type Needs<Tasks extends Rpc.Any> = Rpc.ToHandler<Tasks> | Rpc.Middleware<Tasks> | Rpc.ServicesServer<Tasks>

/** Rpc leaves stacks out of defects, since its clients may be strangers. A worker's only client is its parent. */
const withStacks = <Tasks extends Rpc.Any>(tasks: RpcGroup.RpcGroup<Tasks>): RpcGroup.RpcGroup<Tasks> =>
  RpcGroup.make(
    ...Array.from(
      tasks.requests.values(),
      (rpc): Tasks =>
        (rpc as unknown as Rpc.AnyWithProps).defectSchema === Schema.Defect()
          ? Object.create(rpc, { defectSchema: { value: Schema.Defect({ includeStack: true }) } })
          : rpc
    )
  ).annotateMerge(tasks.annotations)

const server = Effect.fnUntraced(function*<Tasks extends Rpc.Any>(tasks: RpcGroup.RpcGroup<Tasks>) {
  const protocol = yield* RpcServer.makeProtocolWorkerRunner
  let current: TaskFrame | undefined
  return yield* RpcServer.make(withStacks(tasks), {
    disableFatalDefects: true,
    onRequest: (task) =>
      Effect.withFiber((fiber) => {
        const frame = current = new TaskFrame(undefined, clockOf(fiber))
        // An observer, not a finalizer: finalizers run before the fiber's children have ended.
        fiber.addObserver(() => frame.end())
        return Effect.provideService(task, Current, frame)
      })
  }).pipe(Effect.provideService(RpcServer.Protocol, {
    ...protocol,
    // A process can transfer nothing, and collecting transferables has a cost for each request.
    supportsTransferables: !isMainThread,
    send: (client, message, transfers) =>
      Effect.suspend(() => {
        const send = protocol.send(client, message, transfers)
        if (current === undefined || current.holds === 0) return send
        // A reply that cannot be sent would leave the caller waiting for ever.
        current.reply ??= Effect.catchCause(
          send,
          (cause) =>
            protocol.send(client, { _tag: "Defect", defect: `Could not send the result: ${Cause.pretty(cause)}` })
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
