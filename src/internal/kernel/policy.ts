import type * as Effect from "effect/Effect"
import { identity } from "effect/Function"

export const TypeId = "~effect-bulkhead/Policy" as const

const variance = { _Adds: identity, _Handles: identity, _Alt: identity, _R: identity }

export type Wrap = (work: Effect.Effect<unknown, unknown, unknown>) => Effect.Effect<unknown, unknown, unknown>

/** Gives a function the type of a policy, and its other members. The public signature that calls this is the proof. */
export const asPolicy = <P>(wrap: Wrap, members?: Omit<P, typeof TypeId>): P => {
  ;(wrap as Wrap & { [TypeId]: unknown })[TypeId] = variance
  return (members === undefined ? wrap : Object.assign(wrap, members)) as P
}
