import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type { AnyEffect } from "../runtime/fibers.ts"
import { type AnyStream, streamUnder } from "./Relay.ts"
import { type Stage, staged } from "./Step.ts"

export const TypeId = "~effect-bulkhead/Policy" as const

const variance = { _Adds: identity, _Handles: identity, _Alt: identity, _R: identity }

export type Wrap = (work: AnyEffect) => AnyEffect

/**
 * Gives a function the type of a policy, its form for Streams and its other members. The public signature that calls
 * this is the proof of that type.
 */
export const asPolicy = <P>(wrap: Wrap, members?: Omit<P, typeof TypeId | "stream">): P => {
  const policy = wrap as Wrap & { [TypeId]: unknown; stream: (stream: AnyStream) => AnyStream }
  policy[TypeId] = variance
  // V8 puts a function that is assigned straight to a property in its old generation, where it would keep each `with`.
  const stream = (source: AnyStream) => streamUnder(wrap, source)
  policy.stream = stream
  return (members === undefined ? policy : Object.assign(policy, members)) as P
}

export const wrapWith = (stage: Stage): Wrap => (work) => staged(stage, work)

/** For a `with` that was given bad options: every call through it is a defect. */
export const invalid = (error: Error): Wrap => () => Effect.die(error)
