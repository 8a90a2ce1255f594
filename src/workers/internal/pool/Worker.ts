import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { formatMillis } from "../../../internal/runtime/clock.ts"
import type { FromWorker, Reply, Request } from "../worker/messages.ts"
import { backgroundClock } from "./backgroundClock.ts"
import { type Host, type HostExit, hosts } from "./hosts.ts"
import type { Settings } from "./options.ts"
import { outOfMemory, type Reason, WorkerPoolError } from "./WorkerPoolError.ts"

const HINT = "Its entry must call WorkerPool.serve"

const reasonOf = ({ detail, limitReached }: HostExit, { heapLimitMb, memoryLimitMb }: Settings): Reason =>
  limitReached === undefined
    ? { _tag: "Crashed", detail }
    : { _tag: "OutOfMemory", heapLimitMb, ...limitReached === "memoryLimitMb" && { memoryLimitMb } }

const whyNotStarted = ({ detail, limitReached }: HostExit, settings: Settings): string => {
  if (limitReached !== undefined) return outOfMemory(limitReached, settings[limitReached])
  return detail.endsWith("code 0") ? `it exited. ${HINT}` : detail
}

/**
 * One worker, which runs one task at a time. It is no `RpcClient`, because that forgets a request on
 * interruption, and here the reply to that request is what shows the worker to be free.
 *
 *     starting -> idle -> running a task -> (checking its memory) -> idle ...;  from any of them: stopping -> dead
 */
export class Worker {
  readonly dead: Latch.Latch = Latch.makeUnsafe()
  /** Why it died, unless it was told to. */
  fault: Reason | undefined = undefined
  /** The request that it has been given and has not answered. */
  task: Request | undefined = undefined
  /** False once it is stopping or dead. */
  usable = true
  /** Set when the worker has begun to measure its memory after a task, until `isNearLimit` has read the result. */
  memoryCheck: Deferred.Deferred<boolean> | undefined = undefined
  private readonly settings: Settings
  private readonly host: Host
  private readonly ready = Deferred.makeUnsafe<void, HostExit>()
  private stopRequested = false
  private keepsAlive = true
  private onReply: ((reply: Effect.Effect<Reply, WorkerPoolError>) => void) | undefined = undefined

  constructor(settings: Settings) {
    this.settings = settings
    this.host = hosts[settings.isolation](settings, {
      onMessage: (message) => Array.isArray(message) && this.receive(message as never),
      onBroken: () => this.killHost(),
      onExit: (exit) => this.onExit(exit)
    })
  }

  /** Waits until the worker serves. It fails with what went wrong, once the worker is dead. */
  connect(): Effect.Effect<void, string> {
    const { startTimeout } = this.settings
    return Deferred.await(this.ready).pipe(
      Effect.map(() => this.restIfIdle()),
      Effect.mapError((exit) => whyNotStarted(exit, this.settings)),
      Effect.timeoutOrElse({
        duration: startTimeout,
        orElse: () =>
          Effect.andThen(this.kill(), Effect.fail(`it was not ready after ${formatMillis(startTimeout)}. ${HINT}`))
      })
    )
  }

  /** If the caller is interrupted, the task runs on and `task` stays set: see `interrupt`. */
  call(request: Request): Effect.Effect<Reply, WorkerPoolError> {
    return Effect.callback((resume) => {
      if (this.dead.isOpen()) return resume(this.failure())
      this.task = request
      this.onReply = resume
      this.keepAlive(true)
      try {
        this.host.send(request)
      } catch (error) {
        this.settle(Effect.die(error))
      }
    })
  }

  /** Interrupts the task, and waits until the worker has answered or died. */
  interrupt(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      if (this.task === undefined) return resume(Effect.void)
      this.onReply = () => resume(Effect.void)
      this.host.send(["Interrupt", this.task[1]])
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
      if (this.usable) this.host.send(["Close"])
      this.stopRequested = true
      this.usable = false
      this.keepAlive(true)
      return Effect.timeoutOrElse(this.dead.await, { duration: this.settings.killAfter, orElse: () => this.kill() })
    }).pipe(Effect.provideService(Clock.Clock, backgroundClock))
  }

  private killHost(): void {
    this.usable = false
    this.keepAlive(true)
    this.host.kill()
  }

  private keepAlive(on: boolean): void {
    if (on !== this.keepsAlive) this.host.keepAlive(this.keepsAlive = on)
  }

  private restIfIdle(): void {
    if (this.usable && this.task === undefined) this.keepAlive(false)
  }

  private receive(message: FromWorker): void {
    // A task that is cut off by the pool's closing fails with that reason, and not as interrupted.
    if (this.stopRequested) return
    switch (message[0]) {
      case "Success":
      case "Failure":
        if (this.task !== undefined && message[1] === this.task[1]) this.settle(Effect.succeed(message))
        return
      case "Defect":
        return this.settle(Effect.die(message[1]))
      case "Ready":
        return void Deferred.doneUnsafe(this.ready, Effect.void)
      case "MemoryCheckStarted":
        this.memoryCheck ??= Deferred.makeUnsafe()
        return
      case "MemoryCheckEnded":
        return this.endMemoryCheck(message[1])
    }
  }

  private endMemoryCheck(nearLimit: boolean): void {
    if (this.memoryCheck !== undefined) Deferred.doneUnsafe(this.memoryCheck, Effect.succeed(nearLimit))
  }

  private settle(reply: Effect.Effect<Reply, WorkerPoolError>): void {
    const { onReply } = this
    this.task = this.onReply = undefined
    // Under load, the next task is handed over within this call.
    onReply?.(reply)
    this.restIfIdle()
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
