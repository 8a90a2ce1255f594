import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Permit } from "../admission/Permit.ts"
import type { AnyFiber } from "../runtime/clock.ts"
import { Current, Frame, frameOf, isInside } from "./Frame.ts"

const readers = new WeakMap<AnyFiber, Set<ScopedFrame>>()

/** The protected Streams that a fiber reads. It is outside their frames between pulls, yet none can end without it. */
export const streamsReadBy = (fiber: AnyFiber): ReadonlySet<Frame> | undefined => readers.get(fiber)

/** A permit that lasts for a Scope. Its work runs in the user's own fiber. */
export class ScopedFrame extends Frame {
  /** The fiber that took the permit or, for a Stream, the last one to pull. */
  private fiber: AnyFiber
  private interrupted = false
  /** The Streams of the same reader. */
  private among: Set<ScopedFrame> | undefined = undefined

  constructor(permit: Permit) {
    super(permit.enclosing, permit.clock, permit)
    this.fiber = permit.caller
  }

  /** Runs one of a Stream's pulls in this frame, in as few steps as can be, since each chunk pays for them. */
  inside<A, E, R>(
    pull: Effect.Effect<A, E, R>,
    onEnd: (cause: Cause.Cause<E>) => Effect.Effect<void>
  ): Effect.Effect<A, E, R> {
    let outside: Context.Context<never> | undefined
    const entered = Effect.withFiber((fiber) => {
      if (fiber !== this.fiber || this.among === undefined) this.readBy(fiber)
      outside = fiber.context
      fiber.setContext(Context.addUnsafe(outside, Current.key, this))
      return this.interrupted ? Effect.interrupt : pull
    })
    return Effect.onExitPrimitive(entered, (exit) => {
      if (outside !== undefined) this.fiber.setContext(outside)
      outside = undefined
      return exit._tag === "Success" ? undefined : onEnd(exit.cause)
    })
  }

  private readBy(fiber: AnyFiber): void {
    this.among?.delete(this)
    this.fiber = fiber
    this.among = readers.get(fiber) ?? new Set()
    if (this.running) readers.set(fiber, this.among.add(this))
  }

  override end(now?: number): void {
    this.among?.delete(this)
    super.end(now)
  }

  override interrupt(): void {
    if (!this.running) return
    this.interrupted = true
    this.orphans++
    // A fiber that has moved on from the permit's region is doing other work now.
    if (isInside(frameOf(this.fiber), this)) this.fiber.interruptUnsafe()
    this.permit!.abandon()
  }
}
