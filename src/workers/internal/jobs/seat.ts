import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { Current, Frame, frameOf } from "../../../internal/kernel/Frame.ts"
import type { Wrap } from "../../../internal/kernel/policy.ts"
import { clockOf } from "../../../internal/runtime/clock.ts"

/** A permit that is held for work which is not known yet. */
export interface Seat {
  /** Runs the work under the permit, as if the bulkhead had been applied to it. */
  readonly run: <A, E>(work: Effect.Effect<A, E>) => Effect.Effect<A, E>
  /** Gives the permit back unused. */
  readonly leave: Effect.Effect<void>
}

/**
 * Takes a free permit or fails with the refusal. It asks as a hedge does, so it takes no place in the bulkhead's queue
 * and a refusal is not counted: no caller was turned away. The permit ends with the current fiber at the latest.
 */
export const takeSeat = (bulkhead: Wrap): Effect.Effect<Seat, unknown> =>
  Effect.withFiber((caller) => {
    const outer = new Frame(undefined, clockOf(caller))
    outer.impatient = true
    const seated = Deferred.makeUnsafe<void, unknown>()
    const given = Deferred.makeUnsafe<Effect.Effect<unknown, unknown>>()
    const inside = Effect.withFiber((fiber) => {
      // The job's own calls wait for their permits as usual.
      outer.impatient = false
      frameOf(fiber)!.impatient = false
      Deferred.doneUnsafe(seated, Exit.void)
      return Effect.flatten(Deferred.await(given))
    })
    const holder = Effect.provideService(bulkhead(inside) as Effect.Effect<unknown, unknown>, Current, outer)
    return Effect.flatMap(Effect.forkChild(holder, { startImmediately: true }), (fiber) => {
      fiber.addObserver((exit) => Deferred.doneUnsafe(seated, Exit.asVoid(exit)))
      const leave = Fiber.interrupt(fiber)
      return Effect.as(Deferred.await(seated), {
        run: <A, E>(work: Effect.Effect<A, E>) =>
          Effect.andThen(Deferred.succeed(given, work), Fiber.join(fiber) as Effect.Effect<A, E>).pipe(
            Effect.onInterrupt(() => leave)
          ),
        leave
      })
    })
  })
