import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { BulkheadError } from "../../../internal/admission/BulkheadError.ts"
import { DEFAULT_DRAIN } from "../../../internal/admission/drain.ts"
import { failureOf } from "../../../internal/kernel/outcome.ts"
import type { Wrap } from "../../../internal/kernel/policy.ts"
import { clockOf, isManual } from "../../../internal/runtime/clock.ts"
import { type Seat, takeSeat } from "./seat.ts"

/** How long a permit waits for the store to answer, before the queue is taken to be empty. */
const CLAIM_MILLIS = 100

/** The pause after a refusal, or after a job was put back. */
const PAUSE_MILLIS = 250

/**
 * Waits for a job and claims it, runs it on the seat that `seat` then gives, and tells the store how it ended. `rest`
 * is for a job that was turned away: it slows the taker down, and sleeps until the time is up or the drain begins.
 */
export type Take = (
  seat: Effect.Effect<Seat>,
  rest: (millis: number) => Effect.Effect<unknown>
) => Effect.Effect<unknown, unknown>

const isClosed = (cause: Cause.Cause<unknown>): boolean => {
  const error = failureOf(cause)?.error
  return error instanceof BulkheadError && error.reason._tag === "Closed"
}

/**
 * Starts one job after another: permit, then claim. `PersistedQueue` cannot say that it is empty, so a claim that is
 * not answered soon gives its permit back and goes on waiting without one. The job that ends such a wait gets a permit
 * at once, or is put back with no attempt spent.
 */
class Taker {
  readonly bulkhead: Wrap
  readonly take: Take
  private readonly claims: FiberSet.FiberSet
  /** Opens when a job of this taker ends, which is the usual way for a permit to come free. */
  readonly freed = Latch.makeUnsafe()
  readonly draining = Latch.makeUnsafe()
  mustPause = false
  stopped = false

  constructor(bulkhead: Wrap, take: Take, claims: FiberSet.FiberSet) {
    this.bulkhead = bulkhead
    this.take = take
    this.claims = claims
  }

  /** Ends when the bulkhead closes. Interrupting it leaves the claimed jobs running. */
  run(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function*() {
      while (!this.stopped) {
        this.freed.closeUnsafe()
        if (yield* this.startOne()) yield* Effect.yieldNow
        else yield* Effect.timeoutOption(this.freed.await, PAUSE_MILLIS)
        if (!this.mustPause) continue
        this.mustPause = false
        yield* Effect.sleep(PAUSE_MILLIS)
      }
    })
  }

  /** Returns when a job has been claimed, or with false when there was no permit. */
  startOne(): Effect.Effect<boolean> {
    const answered = Latch.makeUnsafe()
    let claimed = false
    return Effect.acquireUseRelease(
      FiberSet.run(this.claims, Effect.interruptible(this.claim(answered, () => claimed = true))),
      () => Effect.map(answered.await, () => claimed),
      (claim) => Effect.sync(() => claimed || claim.interruptUnsafe())
    )
  }

  refused(cause: Cause.Cause<unknown>): Effect.Effect<void> {
    this.stopped = isClosed(cause)
    if (!Cause.hasDies(cause)) return Effect.void
    this.stopped = true
    return Effect.logError("No more jobs are taken: their bulkhead died", cause)
  }

  private claim(answered: Latch.Latch, onClaim: () => void): Effect.Effect<void> {
    return Effect.gen({ self: this }, function*() {
      const first = yield* Effect.exit(takeSeat(this.bulkhead))
      if (first._tag === "Failure") return yield* this.refused(first.cause)
      let spare: Seat | undefined = first.value
      // Nobody moves a test clock for an idle queue, and the stores that follow one answer at once.
      const patience = Effect.withFiber((fiber) => isManual(clockOf(fiber)) ? Effect.void : Effect.sleep(CLAIM_MILLIS))
      yield* Effect.forkChild(Effect.flatMap(patience, () => {
        const unused = spare
        spare = undefined
        return unused?.leave ?? Effect.void
      }))
      const seat = Effect.suspend(() => {
        const held = spare
        spare = undefined
        onClaim()
        const seat = held === undefined
          ? Effect.catchCause(takeSeat(this.bulkhead), () => Effect.interrupt)
          : Effect.succeed(held)
        return Effect.tap(seat, answered.open)
      })
      let rested = false
      const exit = yield* Effect.exit(this.take(seat, (millis) => {
        rested = this.mustPause = true
        this.freed.openUnsafe()
        return Effect.timeoutOption(this.draining.await, millis)
      }))
      if (exit._tag === "Failure" && !rested) this.mustPause = true
      if (exit._tag === "Failure" && !Cause.hasInterruptsOnly(exit.cause)) {
        yield* Effect.logWarning("The job store failed", exit.cause)
      }
      this.freed.openUnsafe()
    }).pipe(Effect.ensuring(answered.open))
  }
}

/** After `drain`, how long interrupted jobs have to end and be put back. */
const PUT_BACK_MILLIS = 2000

/** Takes jobs until the Scope closes, or until the effect that it returns is run. */
export const startTaker: (
  bulkhead: Wrap,
  take: Take,
  drain: number | undefined
) => Effect.Effect<Effect.Effect<void>, never, Scope.Scope> = Effect.fnUntraced(function*(bulkhead, take, drain) {
  const scope = Scope.makeUnsafe()
  const claims = yield* Scope.provide(FiberSet.make(), scope)
  const taker = new Taker(bulkhead, take, claims)
  const loop = yield* Effect.forkDetach(taker.run())
  const stop = yield* Effect.cached(
    Effect.gen(function*() {
      yield* Fiber.interrupt(loop)
      yield* taker.draining.open
      const millis = drain ?? (isManual(yield* Clock.Clock) ? 0 : DEFAULT_DRAIN)
      if (millis > 0) yield* Effect.timeoutOption(FiberSet.awaitEmpty(claims), millis)
      const closing = yield* Effect.forkDetach(Scope.close(scope, Exit.void))
      yield* Effect.timeoutOption(Fiber.await(closing), PUT_BACK_MILLIS).pipe(
        Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())
      )
    }).pipe(Effect.uninterruptible)
  )
  yield* Effect.addFinalizer(() => stop)
  return stop
}, Effect.uninterruptible)
