import type * as Effect from "effect/Effect"
import type { AnyFiber } from "../../runtime/clock.ts"
import type { Cost } from "./cost.ts"
import type { Quota, Rules } from "./Rules.ts"

// What a rate limit asks of the place where its quotas are counted. Times are on the callers' monotonic clock.

/** A cost that has been taken. */
export interface Receipt {
  readonly _tag: "Receipt"
  /** The call has waited since its cost was taken, and starts only now. False if the cost no longer counts by then. */
  start(now: number): boolean
  /** The provider has answered, so the call has reached it. */
  answered(now: number): void
  /** Charges more, or with a negative `change` gives some back. */
  correct(quota: Quota, change: number, now: number): void
}

/** Why a cost does not fit now. */
export interface Shortage {
  readonly _tag: "Shortage"
  /** Undefined for a pause. */
  readonly quota: Quota | undefined
  /** When the cost fits, if nothing else happens. */
  readonly at: number
  /** Before this time only a refund in this process can make it fit. */
  readonly soonest: number
}

export interface StoreDown {
  readonly _tag: "StoreDown"
  readonly detail: string
}

/** Undefined for a cost that was not looked at, as one before it did not fit. */
export type Answer = Receipt | Shortage | StoreDown | undefined

export interface Question {
  readonly cost: Cost
  answer(answer: Answer): void
}

export interface Account {
  /** Takes the whole cost or nothing. Undefined where the store has to be asked. */
  take(cost: Cost, now: number): Receipt | Shortage | undefined
  /** Takes the costs in order, up to the first that does not fit. Each question gets one answer. */
  ask?(questions: ReadonlyArray<Question>): void
  pause(millis: number, now: number): void
  /** Why the store's last exchange failed. */
  readonly problem?: string | undefined
  readonly close: Effect.Effect<void>
}

/** The rate limit that an account is for. */
export interface Holder {
  readonly name: string
  readonly rules: Rules
  /** A cost that did not fit may do so now. */
  onRefund(): void
}

export type OpenAccount = (holder: Holder, fiber: AnyFiber) => Account

/** After a pause, twice as many calls may start in each step as in the one before, for this many steps. */
export const RAMP_STEPS = 10

/** The steps together are as long as the pause was, unless each would be longer than this. */
export const MAX_STEP = 500
