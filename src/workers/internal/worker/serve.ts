import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import type * as Rpc from "effect/rpc/Rpc"
import type * as RpcGroup from "effect/rpc/RpcGroup"
import type * as RpcMessage from "effect/rpc/RpcMessage"
import type * as RpcSerialization from "effect/rpc/RpcSerialization"
import * as RpcServer from "effect/rpc/RpcServer"
import * as Schema from "effect/Schema"
import { parentPort } from "node:worker_threads"
import { trackFiber } from "../../../internal/extension/calls.ts"
import { withStacks } from "../../../internal/runtime/rpc.ts"
import { type Limits, LIMITS_KEY, makeMemoryMonitor } from "./memory.ts"
import type { FromWorker, ToWorker } from "./messages.ts"
import { PendingPromises, trackPromises } from "./PendingPromises.ts"

/** The answer frees the parent's permit, so it is sent only when the last hold on the task is released. */
class Task {
  readonly promises = new PendingPromises()
  /** The parent has interrupted it, and so kills this worker if the answer takes longer than `killAfter`. */
  interrupted = false
  /** No closure: V8 puts one that is assigned to a property in the old generation, where it would keep the result. */
  answer: FromWorker | undefined = undefined
  isHeld = true
  private readonly reply: (answer: FromWorker) => void

  constructor(reply: (answer: FromWorker) => void) {
    this.reply = reply
  }

  release(): void {
    const { answer, reply } = this
    this.isHeld = false
    if (answer === undefined) return
    // The result must not count as memory that the worker keeps.
    this.answer = undefined
    if (this.interrupted) this.promises.whenSettled(() => reply(answer))
    else reply(answer)
  }
}

export type Needs<Tasks extends Rpc.Any> = Rpc.ToHandler<Tasks> | Rpc.Middleware<Tasks> | Rpc.ServicesServer<Tasks>

/** An uncaught error is the one report that reaches the parent from a thread and from a process alike. */
const crash = (cause: Cause.Cause<unknown>): void =>
  void setImmediate(() => {
    throw new Error(`WorkerPool.serve failed: ${Cause.pretty(cause)}`)
  })

/** Throws if the message cannot be copied. */
const send = (message: FromWorker): void =>
  parentPort === null ? void process.send!(message) : parentPort.postMessage(message)

const listen = (onMessage: (message: ToWorker) => void): void => {
  const parent = (parentPort ?? process) as NodeJS.EventEmitter
  parent.on("message", onMessage)
  // The parent would wait for ever for the answer to a message that was lost.
  parent.on("messageerror", (error) => crash(Cause.die(error)))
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
  let current: Task | undefined
  yield* trackPromises

  const checkMemory = Effect.map(memory.isNearLimit, (nearLimit) => send(["MemoryCheckEnded", nearLimit]))

  const reply = (answer: FromWorker): void => {
    // The parent hears of a memory check before the reply, or it would hand this worker its next task at once.
    if (memory.needsCheck()) {
      send(["MemoryCheckStarted"])
      setImmediate(Effect.runFork, checkMemory)
    }
    try {
      send(answer)
    } catch (error) {
      // A reply that cannot be sent would leave the caller waiting for ever.
      send(["Defect", `Could not send the result: ${Cause.pretty(Cause.die(error))}`])
    }
  }

  /** Rpc answers a payload that does not fit its Schema, but not one whose Schema throws. */
  const onReceived = (exit: Exit.Exit<void>): void => {
    if (exit._tag === "Failure" && Cause.hasDies(exit.cause)) {
      send(["Defect", `Could not read the payload: ${Cause.pretty(exit.cause)}`])
    }
  }

  return yield* RpcServer.make(withStacks(tasks), {
    disableFatalDefects: true,
    onRequest: (task) =>
      Effect.withFiber((fiber) => {
        trackFiber(fiber, current = new Task(reply))
        current.promises.track(fiber)
        return task
      })
  }).pipe(Effect.provideService(RpcServer.Protocol, {
    run: (receive) =>
      Effect.withFiber((fiber) => {
        listen((message) => {
          if (message[0] === "Close") return fiber.interruptUnsafe()
          if (message[0] === "Interrupt" && current !== undefined) current.interrupted = true
          runFork(Effect.suspend(() => receive(CLIENT, toRpc(message)))).addObserver(onReceived)
        })
        send(["Ready"])
        return Effect.never
      }),
    send: (_, response) =>
      Effect.sync(() => {
        const answer = fromRpc(response)
        if (current?.isHeld) current.answer ??= answer
        else reply(answer)
      }),
    end: () => Effect.void,
    disconnects: yield* Queue.make<number>(),
    clientIds: Effect.succeed(new Set([CLIENT])),
    initialMessage: Effect.succeedNone,
    codecFor: Schema.toCodecJson as RpcSerialization.CodecFor,
    supportsAck: false,
    supportsNotifications: false,
    supportsSpanPropagation: true,
    // To transfer a result would empty the worker's own copy, which it may have cached.
    supportsTransferables: false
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
