import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { clockOf } from "../runtime/clock.ts"
import type { Attempt } from "./Attempt.ts"
import { Current, Frame, frameOf } from "./Frame.ts"
import { outcomeOf } from "./outcome.ts"

const inFrame = <A, E, R>(work: Effect.Effect<A, E, R>, set: (frame: Frame) => void): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    const frame = new Frame(frameOf(fiber), clockOf(fiber))
    set(frame)
    return Effect.onExitPrimitive(Effect.provideService(work, Current, frame), () => void frame.end())
  })

/** Runs work as `attempt`, which hears from the steps inside it. */
export const asAttempt = <A, E, R>(work: Effect.Effect<A, E, R>, attempt: Attempt): Effect.Effect<A, E, R> =>
  inFrame(work, (frame) => {
    const outer = frame.witness
    frame.attempt = attempt
    frame.witness = (exit) => {
      attempt.stepEnded(false, exit)
      attempt.wasDrained ||= outcomeOf(exit) === "interrupted" &&
        frameOf(Fiber.getCurrent()!)?.permit?.gate.closed === true
      return outer?.(exit)
    }
  })

/** With `noWait`, the policies inside take a free permit or none, and their refusals are not counted. */
export const withNoWait = <A, E, R>(work: Effect.Effect<A, E, R>, noWait: boolean): Effect.Effect<A, E, R> =>
  inFrame(work, (frame) => frame.impatient = noWait)
