import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { watchForStop, withNoWait } from "../../../internal/extension/calls.ts"

/** The policy that decides how many jobs run at once. */
export type Limiter = (work: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>

/** A permit that is taken before its job is known. */
export interface JobPermit {
  /** Runs the work under the permit, as if the bulkhead had been applied to it. */
  readonly run: (work: Effect.Effect<unknown, unknown>) => Effect.Effect<Exit.Exit<unknown, unknown>>
  /** Gives the permit back, and interrupts the work if there is any. */
  readonly release: Effect.Effect<void>
  /** Whether the work has been asked to stop, by `release` or by the bulkhead. */
  readonly isStopping: () => boolean
}

/**
 * Takes a free permit or fails with the refusal. It takes no place in the bulkhead's queue, and a refusal is not
 * counted, since no caller was turned away. The permit ends with the current fiber at the latest.
 */
export const tryPermit: (bulkhead: Limiter) => Effect.Effect<JobPermit, unknown> = Effect.fnUntraced(
  function*(bulkhead) {
    const admitted = Deferred.makeUnsafe<() => boolean, unknown>()
    const job = Deferred.makeUnsafe<Effect.Effect<unknown, unknown>>()
    const awaitJob = Effect.andThen(Deferred.complete(admitted, watchForStop), Effect.flatten(Deferred.await(job)))
    // The job's own calls wait for their permits as usual.
    const hold = withNoWait(bulkhead(withNoWait(awaitJob, false)), true)
    const holder = yield* Effect.forkChild(hold, { startImmediately: true })
    holder.addObserver((exit) => Deferred.doneUnsafe(admitted, Exit.map(exit, () => () => true)))
    const isStoppedByBulkhead = yield* Deferred.await(admitted)
    let isReleased = false
    return {
      run: (work) => Effect.andThen(Deferred.succeed(job, work), Fiber.await(holder)),
      release: Effect.suspend(() => {
        isReleased = true
        return Fiber.interrupt(holder)
      }),
      isStopping: () => isReleased || isStoppedByBulkhead()
    }
  }
)
