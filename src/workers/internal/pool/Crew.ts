import * as NodeWorker from "@effect/platform-node/NodeWorker"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Pool from "effect/Pool"
import * as Scope from "effect/Scope"
import { register } from "../../../internal/compartment/Registry.ts"
import { makeReporter, type Reporter } from "../../../internal/compartment/Reporter.ts"
import { frameOf } from "../../../internal/kernel/Frame.ts"
import { Hold } from "../../../internal/kernel/Hold.ts"
import { formatMillis } from "../../../internal/runtime/clock.ts"
import * as Work from "../../../Work.ts"
import { Member } from "./Member.ts"
import type { Settings } from "./options.ts"
import { Roster, rosterKind } from "./Roster.ts"
import { WorkerPoolError } from "./WorkerPoolError.ts"

/** Keeps a worker that dies whenever it is idle from being restarted in a tight loop. */
const RESTART_DELAY = 1000

/** The longest delay that `setTimeout` takes. */
const MAX_DELAY = 2 ** 31 - 1

/** Workers start and stop in real time, also under TestClock, and an idle pool's timers keep no process alive. */
const backgroundClock = (): Clock.Clock =>
  Object.assign(Object.create(Clock.Clock.defaultValue()), {
    sleep: (duration: Duration.Duration) =>
      Effect.callback<void>((resume) => {
        const timer = setTimeout(() => resume(Effect.void), Math.min(Duration.toMillis(duration), MAX_DELAY)).unref()
        return Effect.sync(() => clearTimeout(timer))
      })
  })

/** Lends out workers. The bulkhead in front of it admits no more callers than there can be workers. */
export class Crew {
  readonly roster: Roster = new Roster()
  pool!: Pool.Pool<Member, WorkerPoolError>
  private readonly settings: Settings
  private readonly reporter: Reporter

  constructor(settings: Settings, reporter: Reporter) {
    this.settings = settings
    this.reporter = reporter
  }

  /** Runs `use` with a worker. If it leaves a task running there, the enclosing permits are held until that ends. */
  lend<A, E, R>(use: (member: Member) => Effect.Effect<A, E, R>): Effect.Effect<A, E | WorkerPoolError, R> {
    return Effect.uninterruptibleMask((restore) => {
      const lease = Scope.makeUnsafe()
      let borrowed: Member | undefined
      const work = Effect.flatMap(Scope.provide(Pool.get(this.pool), lease), (member) => {
        borrowed = member
        return member.usable ? use(member) : Effect.flatMap(this.giveBack(member, lease), () => this.lend(use))
      })
      return Effect.onExit(
        restore(work),
        () => borrowed?.task === undefined ? this.giveBack(borrowed, lease) : this.abandon(borrowed, lease)
      )
    })
  }

  hire(): Effect.Effect<Member, WorkerPoolError, Scope.Scope> {
    const { reporter, roster, settings } = this
    const spawn = Effect.try({ try: () => new Member(settings), catch: String })
    return Effect.gen({ self: this }, function*() {
      // The Pool tries to replace workers until it is shut down itself, which interrupts this.
      if (roster.closed) return yield* Effect.never
      const member = yield* Effect.acquireRelease(
        Effect.tap(spawn, (member) => Effect.sync(() => roster.live.add(member))),
        (member) => Effect.map(member.stop(), () => roster.live.delete(member))
      )
      yield* member.connect()
      roster.started++
      roster.lastStartFailed = false
      yield* Effect.forkDetach(this.mourn(member), { startImmediately: true })
      return member
    }).pipe(
      Effect.provide(NodeWorker.layerPlatform),
      Effect.catch((detail) => {
        if (roster.closed) return Effect.never
        const error = new WorkerPoolError({ compartment: settings.name, reason: { _tag: "StartFailed", detail } })
        if (!roster.lastStartFailed) reporter.log(Effect.logWarning(error.message))
        roster.lost.StartFailed++
        roster.lastStartFailed = true
        return Effect.fail(error)
      })
    )
  }

  mourn(member: Member): Effect.Effect<void> {
    return Effect.flatMap(member.dead.await, () => {
      const { fault } = member
      this.roster.live.delete(member)
      if (fault === undefined) return Effect.void
      this.roster.lost[fault._tag]++
      this.reporter.log(
        Effect.logWarning(new WorkerPoolError({ compartment: this.settings.name, reason: fault }).message)
      )
      return Effect.delay(Pool.invalidate(this.pool, member), RESTART_DELAY)
    })
  }

  private giveBack(member: Member | undefined, lease: Scope.Closeable): Effect.Effect<void> {
    const close = Scope.close(lease, Exit.void)
    if (member === undefined || member.usable) return close
    // Not before it is dead, since invalidating starts its replacement.
    return member.dead.await.pipe(Effect.andThen(Pool.invalidate(this.pool, member)), Effect.andThen(close))
  }

  private abandon(member: Member, lease: Scope.Closeable): Effect.Effect<void> {
    const { killAfter, name } = this.settings
    const task = JSON.stringify(member.task!.tag)
    const kill = () => {
      this.roster.lost.Killed++
      this.reporter.log(Effect.logWarning(
        `Worker pool ${JSON.stringify(name)} killed a worker: task ${task} was still running ${
          formatMillis(killAfter)
        } after it was interrupted`
      ))
      return member.kill()
    }
    return Effect.withFiber((fiber) => {
      const hold = new Hold(frameOf(fiber))
      hold.orphan()
      Effect.runForkWith(fiber.context)(
        member.recall().pipe(
          Effect.timeoutOrElse({ duration: killAfter, orElse: kill }),
          Effect.andThen(Effect.suspend(() => this.giveBack(member, lease)))
        )
      ).addObserver(() => hold.release())
      return Effect.void
    })
  }
}

/** Returns once the minimum of workers is ready. */
export const makeCrew: (settings: Settings) => Effect.Effect<Crew, WorkerPoolError, Scope.Scope> = Effect.fnUntraced(
  function*(settings) {
    const crew = new Crew(settings, yield* makeReporter(settings.name))
    const { idleTimeout, max, min, name } = settings
    yield* register(rosterKind, name, crew.roster)
    crew.pool = yield* Pool.makeWithTTL({
      acquire: Effect.suspend(() => crew.hire()),
      min,
      max,
      timeToLive: idleTimeout
    })
      .pipe(Effect.provideService(Clock.Clock, backgroundClock()), Work.detach, Effect.interruptible)
    yield* Effect.addFinalizer(() => crew.roster.close())
    yield* Effect.scoped(Effect.replicateEffect(Pool.get(crew.pool), min, { discard: true }))
    return crew
  }
)
