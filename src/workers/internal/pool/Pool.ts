import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as EffectPool from "effect/Pool"
import * as Scope from "effect/Scope"
import { holdAbandoned } from "../../../internal/extension/calls.ts"
import { makeReporter, register, type Reporter } from "../../../internal/extension/telemetry.ts"
import { formatMillis } from "../../../internal/runtime/clock.ts"
import * as Work from "../../../Work.ts"
import { backgroundClock } from "./backgroundClock.ts"
import type { Settings } from "./options.ts"
import { poolKind, PoolStats } from "./PoolStats.ts"
import { Worker } from "./Worker.ts"
import { WorkerPoolError } from "./WorkerPoolError.ts"

/** Keeps a worker that dies whenever it is idle from being restarted in a tight loop. */
const RESTART_DELAY = 1000

const recycledWarning = ({ heapLimitMb, memoryLimitMb, name }: Settings): string =>
  `Worker pool ${JSON.stringify(name)} is replacing a worker whose tasks have kept too much of its memory ` +
  `(heapLimitMb ${heapLimitMb}, memoryLimitMb ${memoryLimitMb}). If that is no leak, raise the limits or load the data ` +
  "in the worker's Layer. Further ones are only counted, in workers.recycled.total."

/** Starts, lends and replaces workers. The bulkhead in front of it admits no more callers than there can be workers. */
export class Pool {
  readonly stats: PoolStats = new PoolStats()
  workers!: EffectPool.Pool<Worker, WorkerPoolError>
  private readonly settings: Settings
  private readonly reporter: Reporter

  constructor(settings: Settings, reporter: Reporter) {
    this.settings = settings
    this.reporter = reporter
  }

  /** Runs `use` with a worker. If it leaves a task running there, the enclosing permits are held until that ends. */
  withWorker<A, E, R>(use: (worker: Worker) => Effect.Effect<A, E, R>): Effect.Effect<A, E | WorkerPoolError, R> {
    return Effect.uninterruptibleMask((restore) => {
      const lease = Scope.makeUnsafe()
      let borrowed: Worker | undefined
      const work = Effect.flatMap(Scope.provide(EffectPool.get(this.workers), lease), (worker) => {
        borrowed = worker
        return worker.usable ? use(worker) : Effect.flatMap(this.release(worker, lease), () => this.withWorker(use))
      })
      return Effect.onExit(
        restore(work),
        () => borrowed?.task === undefined ? this.release(borrowed, lease) : this.abandon(borrowed, lease)
      )
    })
  }

  startWorker(): Effect.Effect<Worker, WorkerPoolError, Scope.Scope> {
    const { reporter, stats, settings } = this
    const spawn = Effect.try({ try: () => new Worker(settings), catch: String })
    return Effect.gen(function*() {
      // Effect's Pool asks for replacements until it shuts down, which interrupts this wait.
      if (stats.closed) return yield* Effect.never
      const worker = yield* Effect.acquireRelease(
        Effect.tap(spawn, (worker) => Effect.sync(() => stats.live.add(worker))),
        (worker) => Effect.map(worker.stop(), () => stats.live.delete(worker))
      )
      yield* worker.connect()
      stats.started++
      stats.lastStartFailed = false
      return worker
    }).pipe(
      Effect.tap((worker) => Effect.forkDetach(this.onExit(worker), { startImmediately: true })),
      Effect.catch((detail) => {
        if (stats.closed) return Effect.never
        const error = new WorkerPoolError({ compartment: settings.name, reason: { _tag: "StartFailed", detail } })
        if (!stats.lastStartFailed) reporter.log(Effect.logWarning(error.message))
        stats.lost.StartFailed++
        stats.lastStartFailed = true
        return Effect.fail(error)
      })
    )
  }

  /** Counts and logs a worker that died by itself, and has it replaced even if no caller comes. */
  private onExit(worker: Worker): Effect.Effect<void> {
    return Effect.flatMap(worker.dead.await, () => {
      const { fault } = worker
      this.stats.live.delete(worker)
      if (fault === undefined) return Effect.void
      this.stats.lost[fault._tag]++
      this.reporter.log(
        Effect.logWarning(new WorkerPoolError({ compartment: this.settings.name, reason: fault }).message)
      )
      return Effect.delay(EffectPool.invalidate(this.workers, worker), RESTART_DELAY)
    })
  }

  private release(worker: Worker | undefined, lease: Scope.Closeable): Effect.Effect<void> {
    const close = Scope.close(lease, Exit.void)
    if (worker === undefined) return close
    if (!worker.usable) {
      // Invalidating starts a replacement, which must not run beside the worker that it replaces.
      return worker.dead.await.pipe(Effect.andThen(EffectPool.invalidate(this.workers, worker)), Effect.andThen(close))
    }
    if (worker.memoryCheck === undefined) return close
    // The caller has its result and leaves. Only the worker's next task waits for the check.
    const later = Effect.andThen(this.recycleIfNearLimit(worker), Effect.suspend(() => this.release(worker, lease)))
    return Effect.sync(() => void Effect.runFork(later))
  }

  private recycleIfNearLimit(worker: Worker): Effect.Effect<void> {
    return Effect.flatMap(worker.isNearLimit(), (nearLimit) => {
      if (!nearLimit || !worker.usable) return Effect.void
      if (this.stats.recycled++ === 0) this.reporter.log(Effect.logWarning(recycledWarning(this.settings)))
      return worker.stop()
    })
  }

  /** Interrupts a task whose caller has left, and kills its worker if the task outlasts `killAfter`. */
  private abandon(worker: Worker, lease: Scope.Closeable): Effect.Effect<void> {
    const { killAfter, name } = this.settings
    const task = JSON.stringify(worker.task![2])
    const kill = () => {
      this.stats.lost.Killed++
      this.reporter.log(Effect.logWarning(
        `Worker pool ${JSON.stringify(name)} killed a worker: task ${task} was still running ${
          formatMillis(killAfter)
        } after it was interrupted`
      ))
      return worker.kill()
    }
    return Effect.withFiber((fiber) => {
      const hold = holdAbandoned(fiber)
      Effect.runForkWith(fiber.context)(
        worker.interrupt().pipe(
          Effect.timeoutOrElse({ duration: killAfter, orElse: kill }),
          Effect.andThen(Effect.suspend(() => this.release(worker, lease)))
        )
      ).addObserver(() => hold.release())
      return Effect.void
    })
  }
}

/** Returns once the minimum of workers is ready. */
export const makePool: (settings: Settings) => Effect.Effect<Pool, WorkerPoolError, Scope.Scope> = Effect.fnUntraced(
  function*(settings) {
    const pool = new Pool(settings, yield* makeReporter(settings.name))
    const { idleTimeout, max, min, name } = settings
    yield* register(poolKind, name, pool.stats)
    pool.workers = yield* EffectPool.makeWithTTL({
      acquire: Effect.suspend(() => pool.startWorker()),
      min,
      max,
      timeToLive: idleTimeout
    })
      .pipe(Effect.provideService(Clock.Clock, backgroundClock), Work.detach, Effect.interruptible)
    yield* Effect.addFinalizer(() => pool.stats.close())
    yield* Effect.scoped(Effect.replicateEffect(EffectPool.get(pool.workers), min, { discard: true }))
    return pool
  }
)
