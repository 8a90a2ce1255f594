import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as RpcMessage from "effect/rpc/RpcMessage"
import * as EffectWorker from "effect/workers/Worker"
import { isWorkerError } from "effect/workers/WorkerError"
import type { EventEmitter } from "node:events"
import { formatMillis } from "../../../internal/runtime/clock.ts"
import { runNow } from "../../../internal/runtime/fibers.ts"
import type { MemoryMessage } from "../worker/memory.ts"
import { type Host, type HostExit, hosts } from "./hosts.ts"
import type { Settings } from "./options.ts"
import { outOfMemory, type Reason, WorkerPoolError } from "./WorkerPoolError.ts"

/** A worker's own code may post other messages, which arrive as anything. */
type Incoming = RpcMessage.FromServerEncoded | MemoryMessage | undefined

export type Reply = RpcMessage.ResponseExitEncoded["exit"]

const HINT = "Its entry must call WorkerPool.serve"

const reasonOf = ({ detail, limitReached }: HostExit, { heapLimitMb, memoryLimitMb }: Settings): Reason =>
  limitReached === undefined
    ? { _tag: "Crashed", detail }
    : { _tag: "OutOfMemory", heapLimitMb, ...limitReached === "memoryLimitMb" && { memoryLimitMb } }

const whyNotStarted = ({ detail, limitReached }: HostExit, settings: Settings): string => {
  if (limitReached !== undefined) return outOfMemory(limitReached, settings[limitReached])
  return detail.endsWith("code 0") ? `it exited. ${HINT}` : detail
}

/** `NodeWorker` indexes whatever arrives, so a `null` that a task posts would be an uncaught error in the parent. */
const dropStrayMessages = (handle: EventEmitter): void => {
  const emit = handle.emit.bind(handle)
  handle.emit = (event, ...args) => (event !== "message" || Array.isArray(args[0])) && emit(event, ...args)
}

/**
 * One worker, which runs one task at a time. It speaks Rpc's messages itself because `RpcClient` forgets a request on
 * interruption, and here the reply to that request is what shows the worker to be free.
 *
 *     starting -> idle -> running a task -> (checking its memory) -> idle ...;  from any of them: stopping -> dead
 */
export class Worker {
  readonly dead: Latch.Latch = Latch.makeUnsafe()
  /** Why it died, unless it was told to. */
  fault: Reason | undefined = undefined
  /** The request that it has been given and has not answered. */
  task: RpcMessage.RequestEncoded | undefined = undefined
  /** False once it is stopping or dead. */
  usable = true
  /** Set when the worker has begun to measure its memory after a task, until `isNearLimit` has read the result. */
  memoryCheck: Deferred.Deferred<boolean> | undefined = undefined
  private readonly settings: Settings
  private readonly host: Host
  private readonly ready = Deferred.makeUnsafe<void, HostExit>()
  private port: EffectWorker.Worker<Incoming, RpcMessage.FromClientEncoded> | undefined = undefined
  private listener: Fiber.Fiber<unknown, unknown> | undefined = undefined
  private stopRequested = false
  private onReply: ((reply: Effect.Effect<Reply, WorkerPoolError>) => void) | undefined = undefined

  constructor(settings: Settings) {
    this.settings = settings
    this.host = hosts[settings.isolation](settings, (exit) => this.onExit(exit))
    dropStrayMessages(this.host.handle)
  }

  /** Waits until the worker serves. It fails with what went wrong, once the worker is dead. */
  connect(): Effect.Effect<void, string, EffectWorker.WorkerPlatform> {
    const { killAfter, startTimeout } = this.settings
    const receive = (message: Incoming) => Effect.sync(() => this.receive(message))
    return Effect.gen({ self: this }, function*() {
      const port = yield* (yield* EffectWorker.WorkerPlatform).spawn<Incoming, RpcMessage.FromClientEncoded>(0)
      this.port = port
      this.listener = yield* port.run(receive, {
        onSpawn: Effect.asVoid(Deferred.succeed(this.ready, undefined))
      }).pipe(Effect.ensuring(Effect.sync(() => this.killHost())), Effect.forkDetach({ startImmediately: true }))
      yield* Deferred.await(this.ready)
      this.host.keepAlive(false)
    }).pipe(
      Effect.provideService(EffectWorker.Spawner, () => this.host.handle),
      Effect.provideService(EffectWorker.CloseTimeout, Duration.millis(killAfter)),
      Effect.mapError((error) => isWorkerError(error) ? error.message : whyNotStarted(error, this.settings)),
      Effect.timeoutOrElse({
        duration: startTimeout,
        orElse: () =>
          Effect.andThen(this.kill(), Effect.fail(`it was not ready after ${formatMillis(startTimeout)}. ${HINT}`))
      })
    )
  }

  /** If the caller is interrupted, the task runs on and `task` stays set: see `interrupt`. */
  call(request: RpcMessage.RequestEncoded): Effect.Effect<Reply, WorkerPoolError> {
    return Effect.callback((resume) => {
      if (this.dead.isOpen()) return resume(this.failure())
      this.task = request
      this.onReply = resume
      this.host.keepAlive(true)
      const sent = this.send(request)
      if (sent._tag === "Failure") this.settle(Effect.orDie(Effect.failCause(sent.cause)))
    })
  }

  /** Interrupts the task, and waits until the worker has answered or died. */
  interrupt(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.task === undefined) return resume(Effect.void)
      this.onReply = () => resume(Effect.void)
      this.send({ _tag: "Interrupt", requestId: this.task.id })
    })
  }

  /** Waits for the memory check under way. A worker that cannot finish one in `startTimeout` is no better. */
  isNearLimit(): Effect.Effect<boolean> {
    return Deferred.await(this.memoryCheck!).pipe(
      Effect.timeoutOrElse({ duration: this.settings.startTimeout, orElse: () => Effect.succeed(true) }),
      Effect.ensuring(Effect.sync(() => this.memoryCheck = undefined))
    )
  }

  /** Returns once it is dead. */
  kill(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.stopRequested = true
      this.killHost()
      return this.dead.await
    })
  }

  /** Gives it `killAfter` to run its finalizers, and returns once it is dead. */
  stop(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.stopRequested = true
      this.usable = false
      this.host.keepAlive(true)
      return Effect.andThen(this.listener === undefined ? Effect.void : Fiber.interrupt(this.listener), this.kill())
    })
  }

  /** Synchronous, or an interruption could leave `task` set for a request that was never sent. */
  private send(message: RpcMessage.FromClientEncoded): Exit.Exit<void, unknown> {
    return runNow(Effect.exit(this.port!.send(message)))
  }

  private killHost(): void {
    this.usable = false
    this.host.keepAlive(true)
    this.host.kill()
  }

  private receive(message: Incoming): void {
    if (message?._tag === "Exit" && message.requestId === this.task?.id) this.settle(Effect.succeed(message.exit))
    else if (message?._tag === "Defect") this.settle(Effect.die(message.defect))
    else if (message?._tag === "MemoryCheckStarted") this.memoryCheck ??= Deferred.makeUnsafe()
    else if (message?._tag === "MemoryCheckEnded") this.endMemoryCheck(message.nearLimit)
  }

  private endMemoryCheck(nearLimit: boolean): void {
    if (this.memoryCheck !== undefined) Deferred.doneUnsafe(this.memoryCheck, Effect.succeed(nearLimit))
  }

  private settle(reply: Effect.Effect<Reply, WorkerPoolError>): void {
    const { onReply } = this
    this.task = this.onReply = undefined
    if (this.usable) this.host.keepAlive(false)
    onReply?.(reply)
  }

  private failure(): Effect.Effect<never, WorkerPoolError> {
    const reason = this.fault ?? { _tag: "Crashed", detail: "the pool was closed" }
    return Effect.fail(new WorkerPoolError({ compartment: this.settings.name, reason }))
  }

  private onExit(exit: HostExit): void {
    this.usable = false
    if (!this.stopRequested) this.fault = reasonOf(exit, this.settings)
    this.dead.openUnsafe()
    this.endMemoryCheck(false)
    Deferred.doneUnsafe(this.ready, Effect.fail(exit))
    this.settle(this.failure())
  }
}
