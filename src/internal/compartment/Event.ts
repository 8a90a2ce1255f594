import type * as Exit from "effect/Exit"

/** What every rejection has. */
export type AnyRejection = Error & { readonly compartment: string; readonly reason: { readonly _tag: string } }

/** Says which call an error or event is about. */
export type CallId = {
  /** The same for every attempt of one call to a dependency, and unique in the process. */
  readonly id: number
  /** From 0. */
  readonly attempt: number
  readonly key?: string
  readonly partition?: string
}

export type BreakerState = "Closed" | "Open" | "HalfOpen" | "ForcedOpen"

/** Something that a policy did. `compartment` is the name of the policy or dependency. */
export type Event<Rejection = AnyRejection> =
  & { readonly compartment: string }
  & (
    | { readonly _tag: "Rejected"; readonly error: Rejection }
    | { readonly _tag: "Abandoned" }
    | { readonly _tag: "Stuck" }
    | { readonly _tag: "LateResult"; readonly call: CallId; readonly exit: Exit.Exit<unknown, unknown> }
    | { readonly _tag: "Resized"; readonly from: number; readonly to: number }
    | { readonly _tag: "BreakerChanged"; readonly from: BreakerState; readonly to: BreakerState }
    | {
      readonly _tag: "CircuitChanged"
      readonly key?: string
      readonly partition?: string
      readonly from: BreakerState
      readonly to: BreakerState
    }
    | { readonly _tag: "TimedOut"; readonly call: CallId; readonly afterMillis: number }
    | { readonly _tag: "Retried"; readonly attempt: number; readonly delayMillis: number; readonly error: unknown }
    | { readonly _tag: "Hedged"; readonly won: boolean }
    | { readonly _tag: "BudgetExhausted" }
    | { readonly _tag: "FallbackUsed"; readonly error: unknown }
  )
