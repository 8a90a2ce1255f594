import * as Duration from "effect/Duration"
import * as Tracer from "effect/Tracer"
import { type AnyFiber, systemClock } from "./clock.ts"

/** Hears what the fibers that have its tracer do. */
export interface Listener {
  /** A promise or an `Effect.callback` is about to start. */
  onOutsideWait(fiber: AnyFiber): void
  onSpan(span: Tracer.Span): void
}

/** Every wait is one primitive. Those that only the program itself can end, as for a fiber or a Queue, have `blockedOn`. */
interface Wait {
  readonly register?: () => void
  readonly blockedOn?: object
}

/** Only the function in a sleep tells it from a callback. */
const SLEEP = (systemClock.sleep(Duration.millis(1)) as Wait).register?.toString()

const isOutside = ({ blockedOn, register }: Wait): boolean =>
  register !== undefined && blockedOn === undefined && register.toString() !== SLEEP

/** `tracer`, with a listener. A tracer is the one service that sees each step of a fiber. */
export const overheard = (tracer: Tracer.Tracer, listener: Listener): Tracer.Tracer =>
  Tracer.make({
    span: (options) => {
      const span = tracer.span(options)
      listener.onSpan(span)
      return span
    },
    context: (primitive, fiber) => {
      if (isOutside(primitive as Wait)) listener.onOutsideWait(fiber)
      return tracer.context === undefined
        ? primitive["~effect/Effect/evaluate"](fiber)
        : tracer.context(primitive, fiber)
    }
  })
