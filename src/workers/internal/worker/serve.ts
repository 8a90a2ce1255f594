import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import type * as Rpc from "effect/rpc/Rpc"
import type * as RpcGroup from "effect/rpc/RpcGroup"
import type * as RpcMessage from "effect/rpc/RpcMessage"
import type * as RpcSerialization from "effect/rpc/RpcSerialization"
import * as RpcServer from "effect/rpc/RpcServer"
import * as Schema from "effect/Schema"
import { Socket } from "node:net"
import { isMainThread, parentPort, type Transferable } from "node:worker_threads"
import { trackFiber } from "../../../internal/extension/calls.ts"
import { withStacks } from "../../../internal/runtime/rpc.ts"
import { CHANNEL_FD, overPipe, overPort, type Send } from "./channel.ts"
import { type Limits, LIMITS_KEY, makeMemoryMonitor } from "./memory.ts"
import type { FromWorker, ToWorker } from "./messages.ts"
import { PendingPromises, trackPromises } from "./PendingPromises.ts"

/** The reply frees the parent's permit, so it is sent only when the last hold on the task is released. */
class Task {
  readonly promises = new PendingPromises()
  /** The parent has interrupted it, and so kills this worker if the reply takes longer than `killAfter`. */
  interrupted = false
  reply: (() => void) | undefined = undefined
  isHeld = true

  release(): void {
    const { reply } = this
    this.isHeld = false
    if (reply === undefined) return
    // The result must not count as memory that the worker keeps.
    this.reply = undefined
    if (this.interrupted) Effect.runFork(Effect.map(this.promises.settled, reply))
    else reply()
  }
}

export type Needs<Tasks extends Rpc.Any> = Rpc.ToHandler<Tasks> | Rpc.Middleware<Tasks> | Rpc.ServicesServer<Tasks>

/** An uncaught error is the one report that reaches the parent from a thread and from a process alike. */
const crash = (cause: Cause.Cause<unknown>): void =>
  void setImmediate(() => {
    throw new Error(`WorkerPool.serve failed: ${Cause.pretty(cause)}`)
  })

const connect = (onMessage: (message: ToWorker) => void): Send<FromWorker> => {
  const receiver = { onMessage, onBroken: (error: unknown) => crash(Cause.die(error)) }
  return parentPort === null ? overPipe(new Socket({ fd: CHANNEL_FD }), receiver) : overPort(parentPort, receiver)
}

const toRpc = (message: Exclude<ToWorker, readonly ["Close"]>): RpcMessage.FromClientEncoded => {
  if (message[0] === "Interrupt") return { _tag: "Interrupt", requestId: message[1] }
  const [, id, tag, payload, traceId, spanId, sampled] = message
  return { _tag: "Request", id, tag, payload, headers: [], traceId, spanId, sampled } as RpcMessage.RequestEncoded
}

/** With no streams and no pings, Rpc sends only a request's Exit or a Defect. */
const fromRpc = (response: RpcMessage.FromServerEncoded): FromWorker => {
  if (response._tag !== "Exit") return ["Defect", (response as RpcMessage.ResponseDefectEncoded).defect]
  const { exit, requestId } = response
  return [exit._tag, requestId as number, exit._tag === "Success" ? exit.value : exit.cause]
}

/** The parent is the one client. */
const CLIENT = 0

const server = Effect.fnUntraced(function*<Tasks extends Rpc.Any>(tasks: RpcGroup.RpcGroup<Tasks>) {
  const limits: Limits | undefined = Reflect.get(globalThis, Symbol.for(LIMITS_KEY))
  if (limits === undefined) return yield* Effect.die("not in a worker: only a pool's entry may call it")
  const memory = makeMemoryMonitor(limits)
  const runFork = Effect.runForkWith(yield* Effect.context<never>())
  let send: Send<FromWorker>
  let current: Task | undefined
  yield* trackPromises

  const checkMemory = Effect.map(memory.isNearLimit, (nearLimit) => send(["MemoryCheckEnded", nearLimit]))

  const reply = (response: RpcMessage.FromServerEncoded, transfers: unknown): void => {
    // The parent hears of a memory check before the reply, or it would hand this worker its next task at once.
    if (memory.needsCheck()) {
      send(["MemoryCheckStarted"])
      setImmediate(Effect.runFork, checkMemory)
    }
    try {
      send(fromRpc(response), transfers as ReadonlyArray<Transferable> | undefined)
    } catch (error) {
      // A reply that cannot be sent would leave the caller waiting for ever.
      send(["Defect", `Could not send the result: ${Cause.pretty(Cause.die(error))}`])
    }
  }

  return yield* RpcServer.make(withStacks(tasks), {
    disableFatalDefects: true,
    onRequest: (task) =>
      Effect.withFiber((fiber) => {
        trackFiber(fiber, current = new Task())
        return current.promises.track(task)
      })
  }).pipe(Effect.provideService(RpcServer.Protocol, {
    run: (receive) =>
      Effect.withFiber((fiber) => {
        send = connect((message) => {
          if (message[0] === "Close") return fiber.interruptUnsafe()
          if (message[0] === "Interrupt" && current !== undefined) current.interrupted = true
          runFork(Effect.suspend(() => receive(CLIENT, toRpc(message))))
        })
        send(["Ready"])
        return Effect.never
      }),
    send: (_, response, transfers) =>
      Effect.sync(() => {
        if (current?.isHeld) current.reply ??= () => reply(response, transfers)
        else reply(response, transfers)
      }),
    end: () => Effect.void,
    disconnects: yield* Queue.make<number>(),
    clientIds: Effect.succeed(new Set([CLIENT])),
    initialMessage: Effect.succeedNone,
    codecFor: Schema.toCodecJson as RpcSerialization.CodecFor,
    supportsAck: false,
    supportsNotifications: false,
    supportsSpanPropagation: true,
    // A process can transfer nothing, and collecting transferables has a cost for each request.
    supportsTransferables: !isMainThread
  }))
})

export const serve = <Tasks extends Rpc.Any, E>(
  tasks: RpcGroup.RpcGroup<Tasks>,
  handlers: Layer.Layer<Needs<Tasks>, E>
): void => {
  // The handlers are built first: starting the server tells the parent that this worker is ready.
  const main = server(tasks).pipe(Effect.scoped, Effect.provide(handlers))
  Effect.runFork(main as Effect.Effect<never, unknown>).addObserver((exit) => {
    if (exit._tag === "Success" || Cause.hasInterruptsOnly(exit.cause)) process.exit(0)
    else crash(exit.cause)
  })
}
