import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { AnyFiber } from "../runtime/clock.ts"
import { type AnyEffect, setContext } from "../runtime/fibers.ts"
import { onExitFromHere } from "../runtime/handlers.ts"
import type { Attempt } from "./Attempt.ts"
import { type CallInfo, CurrentFrame, Frame, frameOf, type HoldKind, type Overrides, type Resource } from "./Frame.ts"
import { Hold } from "./Hold.ts"
import { Reading } from "./readers.ts"
import { enter, type Stage, staged } from "./Step.ts"

// Ways to run work in a frame of its own, in the caller's fiber.

/** Runs work in `frame`, and ends the frame after it. As with `enter`, never wrap the result. */
export const runInFrame = (work: AnyEffect, fiber: AnyFiber, frame: Frame): AnyEffect => {
  onExitFromHere(fiber, () => {
    frame.end()
    return undefined
  })
  return enter(work, fiber, frame)
}

/** The frame of one attempt, or of a dependency's whole call. */
export class AttemptFrame extends Frame {
  declare readonly attempt: Attempt

  constructor(enclosing: Frame | undefined, caller: AnyFiber, attempt: Attempt, call?: CallInfo & Resource) {
    super(enclosing, caller, call, { attempt, call })
  }

  override end(): void {
    this.attempt.end()
    super.end()
  }
}

const under = <A, E, R>(
  work: Effect.Effect<A, E, R>,
  makeFrame: (enclosing: Frame | undefined, fiber: AnyFiber) => Frame
): Effect.Effect<A, E, R> => {
  const stage: Stage = { enter: (work, fiber, enclosing) => runInFrame(work, fiber, makeFrame(enclosing, fiber)) }
  return staged(stage, work) as Effect.Effect<A, E, R>
}

export const withOverrides = <A, E, R>(
  work: Effect.Effect<A, E, R>,
  overrides: (enclosing: Frame | undefined) => Overrides
): Effect.Effect<A, E, R> =>
  under(work, (enclosing, fiber) => new Frame(enclosing, fiber, undefined, overrides(enclosing)))

/** Runs work as `attempt`, which hears from the steps inside it. */
export const asAttempt = <A, E, R>(work: Effect.Effect<A, E, R>, attempt: Attempt): Effect.Effect<A, E, R> =>
  under(work, (enclosing, fiber) => new AttemptFrame(enclosing, fiber, attempt))

/** With `noWait`, the policies inside take a free permit or none, and their refusals are not counted. */
export const withNoWait = <A, E, R>(work: Effect.Effect<A, E, R>, noWait: boolean): Effect.Effect<A, E, R> =>
  withOverrides(work, () => ({ noWait }))

/**
 * Makes the rest of the current fiber one piece of work. `resource` is released when the fiber and its children have
 * ended, and so has all that holds the work.
 */
export const trackFiber = (fiber: AnyFiber, resource: Resource): void => {
  const frame = new Frame(undefined, fiber, resource)
  setContext(fiber, CurrentFrame.add(fiber, frame))
  fiber.addObserver(() => frame.end())
}

/** Holds the enclosing permits until the Scope closes. */
export const holdInScope = (kind: HoldKind): Effect.Effect<void, never, Scope.Scope> =>
  Effect.uninterruptible(Effect.withFiber((fiber) => {
    const scope = Context.getUnsafe(fiber.context, Scope.Scope)
    const hold = new Hold(frameOf(fiber), kind)
    return Scope.addFinalizer(scope, Effect.sync(() => hold.release()))
  }))

/** Gives a function that tells whether a policy around the current fiber has asked its work to stop. */
export const watchForStop: Effect.Effect<() => boolean> = Effect.withFiberSucceed((fiber) => {
  const innermost = frameOf(fiber)
  return () => {
    let frame = innermost
    while (frame !== undefined && !frame.isInterrupted) frame = frame.parent
    return frame !== undefined
  }
})

export const withoutFrames = <R>(context: Context.Context<R>): Context.Context<R> =>
  Reading.remove(CurrentFrame.remove(context))

/** Runs work as if no policy enclosed it. */
export const detached = <A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.updateContext<A, E, R, R>(work, withoutFrames)
