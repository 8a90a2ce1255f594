import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { AnyFiber } from "../runtime/clock.ts"
import type { AnyExit } from "../runtime/fibers.ts"
import type { Claim } from "./Claim.ts"
import type { Frame, Resource } from "./Frame.ts"
import type { Outcome } from "./outcome.ts"

/** The decision to let a call through. It is settled once with the outcome, and released once the work has ended. */
export interface Ticket extends Resource {
  readonly _tag: "Admit"
  /**
   * `"nothing"` is settled as the work exits. `"stopwatch"` gets a frame as well, to read the work's time from.
   * `"fiber"` runs the work in a fiber of its own, and so is released only when all of that work has really ended.
   */
  readonly needs: "nothing" | "stopwatch" | "fiber"
  /** The time of the decision, if the guard has read the clock anyway. */
  readonly admittedAt?: number
  /** The frame that now holds the ticket. */
  attach?(frame: Frame): void
  /** `frame` is the ticket's own or, if it needs none, the one around it. It must not throw if it needs a fiber. */
  settle?(outcome: Outcome, exit: AnyExit | undefined, frame: Frame | undefined, now: number | undefined): void
}

/** The decision to decide later. */
export interface Wait<Reason> {
  readonly _tag: "Wait"
  readonly until: Effect.Effect<unknown>
  /** Called when `until` has ended. */
  next(): Decision<Reason>
  /** Called in its place if the caller was interrupted. */
  cancel?(): void
}

/** The decision never to start the call. */
export interface Refusal<Reason> {
  readonly _tag: "Refuse"
  readonly reason: Reason
  readonly retryAfter?: Duration.Duration | undefined
}

export type Decision<Reason> = Ticket | Wait<Reason> | Refusal<Reason>

export const refusal = <Reason>(reason: Reason, retryAfter?: Duration.Duration): Refusal<Reason> => ({
  _tag: "Refuse",
  reason,
  retryAfter
})

/** Decides whether a call may start. It is synchronous, so no interruption can fall between two halves of a change. */
export interface Guard<Reason> {
  decide(caller: AnyFiber, enclosing: Frame | undefined, claim: Claim): Decision<Reason>
  /** A short cut past `decide`: a ticket that needs nothing, and that does no harm if it is never settled. */
  pass?(caller: AnyFiber, claim: Claim): Ticket | undefined
}
