import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import { TypeId, type Wrap } from "../kernel/policy.ts"

/** A policy with the types of its work kept. The public signature says what it really adds and requires. */
export type Apply = <A, E, R>(work: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

/** `source` is a policy, a dependency (its class or its service), or a function that picks a policy for each request. */
export const chooser = <Request>(source: object | ((request: Request) => unknown)): (request: Request) => Apply => {
  const fixed = Predicate.hasProperty(source, "protect") ? source.protect : source
  if (Predicate.hasProperty(fixed, TypeId)) return () => fixed as unknown as Wrap as Apply
  if (typeof source === "function" && !Effect.isEffect(source)) return source as never
  throw new Cause.IllegalArgumentError(
    `Expected a policy, a dependency, or a function from a request to a policy, got ${Formatter.format(source)}`
  )
}
