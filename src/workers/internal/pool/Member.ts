import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as RpcMessage from "effect/rpc/RpcMessage"
import * as Worker from "effect/workers/Worker"
import { isWorkerError } from "effect/workers/WorkerError"
import type { EventEmitter } from "node:events"
import { formatMillis } from "../../../internal/runtime/clock.ts"
import { runNow } from "../../../internal/runtime/runNow.ts"
import { type Death, type Host, hosts } from "./hosts.ts"
import type { Settings } from "./options.ts"
import { type Reason, WorkerPoolError } from "./WorkerPoolError.ts"

/** A worker's own code may post other messages, which arrive as anything. */
type Incoming = RpcMessage.FromServerEncoded | undefined

export type Reply = RpcMessage.ResponseExitEncoded["exit"]

const HINT = "Its entry must call WorkerPool.serve"

const whyNotStarted = ({ detail, outOfMemory }: Death): string =>
  outOfMemory ? "it ran out of memory" : detail.endsWith("code 0") ? `it exited. ${HINT}` : detail

/** `NodeWorker` indexes whatever arrives, so a `null` that a task posts would be an uncaught error in the parent. */
const dropStrayMessages = (handle: EventEmitter): void => {
  const emit = handle.emit.bind(handle)
  handle.emit = (event, ...args) => (event !== "message" || Array.isArray(args[0])) && emit(event, ...args)
}

/**
 * One worker, which runs one task at a time. It speaks Rpc's messages itself because `RpcClient` forgets a request on
 * interruption, and here the reply to that request is what shows the worker to be free.
 */
export class Member {
  readonly dead: Latch.Latch = Latch.makeUnsafe()
  /** Why it died, unless it was told to. */
  fault: Reason | undefined = undefined
  /** The request that it has been given and has not answered. */
  task: RpcMessage.RequestEncoded | undefined = undefined
  /** False from the first sign of its end. */
  usable = true
  private readonly settings: Settings
  private readonly host: Host
  private readonly ready = Deferred.makeUnsafe<void, Death>()
  private port: Worker.Worker<Incoming, RpcMessage.FromClientEncoded> | undefined = undefined
  private listener: Fiber.Fiber<unknown, unknown> | undefined = undefined
  private dismissed = false
  private answer: ((reply: Effect.Effect<Reply, WorkerPoolError>) => void) | undefined = undefined

  constructor(settings: Settings) {
    this.settings = settings
    this.host = hosts[settings.isolation](settings, (death) => this.die(death))
    dropStrayMessages(this.host.handle)
  }

  /** Waits until the worker serves. It fails with what went wrong, once the worker is dead. */
  connect(): Effect.Effect<void, string, Worker.WorkerPlatform> {
    const { killAfter, startTimeout } = this.settings
    return Effect.gen({ self: this }, function*() {
      const port = yield* (yield* Worker.WorkerPlatform).spawn<Incoming, RpcMessage.FromClientEncoded>(0)
      this.port = port
      this.listener = yield* port.run((message) => Effect.sync(() => this.receive(message)), {
        onSpawn: Effect.asVoid(Deferred.succeed(this.ready, undefined))
      }).pipe(Effect.ensuring(Effect.sync(() => this.lose())), Effect.forkDetach({ startImmediately: true }))
      yield* Deferred.await(this.ready)
      this.host.keepAlive(false)
    }).pipe(
      Effect.provideService(Worker.Spawner, () => this.host.handle),
      Effect.provideService(Worker.CloseTimeout, Duration.millis(killAfter)),
      Effect.mapError((error) => isWorkerError(error) ? error.message : whyNotStarted(error)),
      Effect.timeoutOrElse({
        duration: startTimeout,
        orElse: () =>
          Effect.andThen(this.kill(), Effect.fail(`it was not ready after ${formatMillis(startTimeout)}. ${HINT}`))
      })
    )
  }

  /** Interruption leaves `task` set: see `recall`. */
  call(request: RpcMessage.RequestEncoded): Effect.Effect<Reply, WorkerPoolError> {
    return Effect.callback((resume) => {
      if (this.dead.isOpen()) return resume(this.failure())
      this.task = request
      this.answer = resume
      this.host.keepAlive(true)
      const sent = this.send(request)
      if (sent._tag === "Failure") this.settle(Effect.orDie(Effect.failCause(sent.cause)))
    })
  }

  /** Interrupts the task, and waits until the worker has answered or died. */
  recall(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.task === undefined) return resume(Effect.void)
      this.answer = () => resume(Effect.void)
      this.send({ _tag: "Interrupt", requestId: this.task.id })
    })
  }

  /** Returns once it is dead. */
  kill(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.dismissed = true
      this.lose()
      return this.dead.await
    })
  }

  /** Gives it `killAfter` to run its finalizers, and returns once it is dead. */
  stop(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.dismissed = true
      this.usable = false
      this.host.keepAlive(true)
      return Effect.andThen(this.listener === undefined ? Effect.void : Fiber.interrupt(this.listener), this.kill())
    })
  }

  /** In one step with the change to `task`, so that no interruption falls between them. */
  private send(message: RpcMessage.FromClientEncoded): Exit.Exit<void, unknown> {
    return runNow(Effect.exit(this.port!.send(message)))
  }

  private lose(): void {
    this.usable = false
    this.host.keepAlive(true)
    this.host.kill()
  }

  receive(message: Incoming): void {
    if (message?._tag === "Exit" && message.requestId === this.task?.id) this.settle(Effect.succeed(message.exit))
    else if (message?._tag === "Defect") this.settle(Effect.die(message.defect))
  }

  private settle(reply: Effect.Effect<Reply, WorkerPoolError>): void {
    const { answer } = this
    this.task = this.answer = undefined
    if (this.usable) this.host.keepAlive(false)
    answer?.(reply)
  }

  private failure(): Effect.Effect<never, WorkerPoolError> {
    const reason = this.fault ?? { _tag: "Crashed", detail: "the pool was closed" }
    return Effect.fail(new WorkerPoolError({ compartment: this.settings.name, reason }))
  }

  private die(death: Death): void {
    this.usable = false
    if (!this.dismissed) {
      this.fault = death.outOfMemory
        ? { _tag: "OutOfMemory", heapLimitMb: this.settings.heapLimitMb }
        : { _tag: "Crashed", detail: death.detail }
    }
    this.dead.openUnsafe()
    Deferred.doneUnsafe(this.ready, Effect.fail(death))
    this.settle(this.failure())
  }
}
