import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import type { AnyFiber } from "./clock.ts"
import type { AnyEffect, AnyExit } from "./fibers.ts"

// Handlers that are in force at once, around the effect that the fiber's present step returns. Wrapping that effect would
// cost a step for each, and the fiber could be interrupted between two of them. These take the wrapper's first step
// themselves, as a tracer may. Each has its own line for that, so that V8 sees one kind of effect there.

type Primitive = Tracer.EffectPrimitive<AnyEffect>

type ExitHandler = (exit: AnyExit) => Effect.Effect<void> | undefined

const EVALUATE = "~effect/Effect/evaluate"

/** As `Effect.onExitPrimitive`. */
export const onExitFromHere = (fiber: AnyFiber, handler: ExitHandler): void => {
  const wrapper = Effect.onExitPrimitive(Effect.void as AnyEffect, handler) as unknown as Primitive
  wrapper[EVALUATE](fiber)
}

/** As `Effect.catchCause`. */
export const catchFromHere = (fiber: AnyFiber, handler: (cause: Cause.Cause<unknown>) => AnyEffect): void => {
  const wrapper = Effect.catchCause(Effect.void as AnyEffect, handler) as unknown as Primitive
  wrapper[EVALUATE](fiber)
}

const unmask = Effect.interruptible(Effect.void) as unknown as Primitive

/** The mask of a fiber that was uninterruptible before has nothing to restore. */
const mask = Effect.uninterruptibleMask((restore) =>
  restore === Effect.interruptible ? unmask as unknown as AnyEffect : Effect.void
) as unknown as Primitive

/** `onExitFromHere`, which also returns whether the fiber is uninterruptible. Effect tells that only to a mask. */
export const maskedOnExitFromHere = (fiber: AnyFiber, handler: ExitHandler): boolean => {
  const wasMasked = mask[EVALUATE](fiber) === Effect.void
  onExitFromHere(fiber, handler)
  if (!wasMasked) unmask[EVALUATE](fiber)
  return wasMasked
}

/** Begins an `Effect.callback` in the present step, which has to return the result at once. */
export const waitFromHere = (fiber: AnyFiber, callback: AnyEffect): AnyEffect =>
  (callback as unknown as Primitive)[EVALUATE](fiber)
