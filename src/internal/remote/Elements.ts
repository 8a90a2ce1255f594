import * as Effect from "effect/Effect"
import { type Frame, frameOf } from "../kernel/Frame.ts"
import { type AnyFiber, EPSILON, nowOn } from "../runtime/clock.ts"
import { isCallersLimit } from "./Incoming.ts"

/**
 * Makes the policies around an Effect treat it as a Stream, for work whose elements go out by a way of their own, as
 * over a socket. A timeout then bounds the wait for each element, and the work is not repeated after the first.
 */
export class Elements {
  private readonly frames: Array<Frame> = []
  private state: "none yet" | "given" | "asked for" = "none yet"

  /** For the policies around `fiber`, as far as the frame `outside`, which is left out. */
  constructor(fiber: AnyFiber, outside: Frame | undefined) {
    // Numbers, because `outside` may have ended, and then is no longer a parent.
    const first = outside?.id ?? 0
    for (let frame = frameOf(fiber); frame !== undefined && frame.id > first; frame = frame.parent) {
      this.frames.push(frame)
    }
  }

  get hasBegun(): boolean {
    return this.state !== "none yet"
  }

  /** Whether one of the time limits has run out. */
  get isOverdue(): boolean {
    return this.frames.some((frame) => frame.deadline - nowOn(frame.clock) < EPSILON)
  }

  /** An element has gone out. The time until the next is asked for is the reader's. */
  give(): void {
    if (this.state === "given") return
    const isFirst = !this.hasBegun
    this.state = "given"
    if (isFirst) this.frames[0]?.attempt?.markEffect()
    for (const frame of this.frames) frame.onElement(isFirst)
  }

  /** Counts what `pull` gives as an element. */
  watch<A, E, R>(pull: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.suspend(() => {
      this.ask()
      return Effect.map(pull, (value) => (this.give(), value))
    })
  }

  private ask(): void {
    if (this.state !== "given") return
    this.state = "asked for"
    // A caller sends one time, and that is for the first element.
    for (const frame of this.frames) if (!isCallersLimit(frame)) frame.onDemand()
  }
}

/** Called outside some policies, it gives the way to make the `Elements` of work inside them. */
export const elementsWithin = (caller: AnyFiber): (fiber: AnyFiber) => Elements => {
  const outside = frameOf(caller)
  return (fiber) => new Elements(fiber, outside)
}
