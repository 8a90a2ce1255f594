import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type { Permit } from "../admission/Permit.ts"
import { type AnyFiber, EPSILON, nowOn } from "../runtime/clock.ts"
import type { Attempt } from "./Attempt.ts"

/** The innermost frame that the running code is inside. */
export const Current: Context.Reference<Frame | undefined> = Context.Reference<Frame | undefined>(
  "effect-bulkhead/Frame",
  { defaultValue: () => undefined }
)

/**
 * One stretch of protected work, as seen from the code inside it. A frame lives while anything holds it, and its permit
 * goes back with the last hold. A fiber can outlive its frame, so every walk skips the frames that have ended.
 */
export class Frame {
  /** The enclosing frame. Deadlines and deadlocks follow this link. */
  parent: Frame | undefined
  /** The same, but never out of a `Dependency`. Holds follow this link. */
  holder: Frame | undefined
  readonly permit: Permit | undefined
  readonly clock: Clock.Clock
  /** The work itself is the first hold. */
  holds = 1
  /** Holds by work that was interrupted. */
  orphans = 0
  running = true
  /** Inside a hedge, which takes a free permit or none. */
  impatient: boolean
  deadline = Infinity
  /** The deadline came while the work was running, and not while it was waiting for admission. */
  overran = false
  /** Once the work is interrupted: whether it went straight to its finalizers, or runs on uninterruptibly. */
  unwinding: boolean | undefined = undefined
  /** How many calls inside wait for admission, since when, and for how long any did before. */
  waiting = 0
  waitingSince = 0
  waited = 0
  /** The calls inside that wait for a permit. Kept only on frames that have one. */
  waits: Set<Permit> | undefined = undefined
  /** Inside a job, which has to know whether any protected work ran: told how each piece of it ends. */
  witness: ((exit: Exit.Exit<unknown, unknown>) => undefined) | undefined

  attempt: Attempt | undefined

  constructor(enclosing: Frame | undefined, clock: Clock.Clock, permit?: Permit) {
    this.parent = liveParent(enclosing)
    this.holder = liveHolder(enclosing)
    this.impatient = this.holder?.impatient === true
    this.witness = enclosing?.witness
    this.attempt = enclosing?.attempt
    this.clock = clock
    this.permit = permit
    if (permit !== undefined) permit.frame = this
  }

  /** Asks the work to stop. Its caller gets `verdict` in place of the interruption, where there is a caller to tell. */
  interrupt(_verdict?: Exit.Exit<never, unknown>): void {}

  /** The work itself has ended. */
  end(now?: number): void {
    this.running = false
    if (this.orphans > 0 && this.holds > 1) this.permit?.abandon()
    this.drop(now)
  }

  drop(now?: number): void {
    if (--this.holds > 0) return
    // Background fibers that fork one another would otherwise keep an ever longer chain of ended frames.
    this.parent = liveParent(this.parent)
    this.holder = liveHolder(this.holder)
    this.permit?.release(now)
  }
}

export const liveParent = (frame: Frame | undefined): Frame | undefined => {
  while (frame !== undefined && frame.holds === 0) frame = frame.parent
  return frame
}

export const liveHolder = (frame: Frame | undefined): Frame | undefined => {
  while (frame !== undefined && frame.holds === 0) frame = frame.holder
  return frame
}

export const isImpatient = (frame: Frame | undefined): boolean => liveHolder(frame)?.impatient === true

export const frameOf = (fiber: AnyFiber): Frame | undefined => fiber.getRef(Current)

/** The work that a policy is about to let through, watched by the witness if there is one. */
export const witnessed = <A, E, R>(frame: Frame | undefined, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  frame?.witness === undefined ? work : Effect.onExitPrimitive(work, frame.witness)

/** A frame that holds nothing and lets no hold pass. */
export const boundary = (enclosing: Frame): Frame => {
  const frame = new Frame(enclosing, enclosing.clock)
  frame.holder = undefined
  frame.end()
  return frame
}

export const isInside = (inner: Frame | undefined, outer: Frame): boolean => {
  while (inner !== undefined && inner !== outer) inner = inner.parent
  return inner !== undefined
}

/**
 * Milliseconds until the earliest deadline around `frame`. The finalizers of interrupted work are free of the deadlines
 * around it, or a timeout would refuse the very rollback that it causes.
 */
export const timeLeft = (frame: Frame | undefined): number => {
  let left = Infinity
  let unwinding: boolean | undefined
  for (; frame !== undefined; frame = frame.parent) {
    if (!frame.running) continue
    if ((unwinding ??= frame.unwinding) === true) break
    if (frame.deadline !== Infinity) left = Math.min(left, frame.deadline - nowOn(frame.clock))
  }
  return left
}

export const isOverdue = (frame: Frame | undefined): boolean => timeLeft(frame) < EPSILON

/** Whether a deadline of the same dependency cut running work off. */
export const wasCutOff = (frame: Frame | undefined): boolean => {
  while (frame !== undefined && !frame.overran) frame = frame.holder
  return frame !== undefined
}

/** Stops the enclosing stopwatches: waiting for admission says nothing about a dependency's speed. */
export const beginWait = (frame: Frame | undefined, now: number): void => {
  for (frame = liveParent(frame); frame !== undefined; frame = liveParent(frame.parent)) {
    if (frame.waiting++ === 0) frame.waitingSince = now
  }
}

export const endWait = (frame: Frame | undefined, now: number): void => {
  for (frame = liveParent(frame); frame !== undefined; frame = liveParent(frame.parent)) {
    if (--frame.waiting === 0) frame.waited += now - frame.waitingSince
  }
}

/** The time from `since` to `now` in which nothing inside `frame` waited for admission. */
export const workTime = (frame: Frame, since: number, now: number): number =>
  (frame.waiting > 0 ? frame.waitingSince : now) - since - frame.waited
