import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import { TypeId, type Wrap } from "../../internal/extension/calls.ts"
import type * as Policy from "../../Policy.ts"

/** A policy, a dependency (its class or its service), or a function that picks a policy for each request. A fallback in it has to answer with a `Response`. */
export type Source<Request, Response> =
  | Policy.Variance<unknown, unknown, Response, unknown>
  | { readonly protect: Policy.Variance<unknown, unknown, Response, unknown> }
  | ((request: Request) => Policy.Variance<unknown, unknown, Response, unknown>)

export type PolicyOf<S> = Extract<
  S extends Policy.Any ? S
    : S extends { readonly protect: infer P } ? P
    : S extends (request: never) => infer P ? P
    : never,
  Policy.Any
>

/** The errors of work that fails with `E`, under the policy of `S`. */
export type ErrorsOf<S, E> = Exclude<E, Policy.Handles<PolicyOf<S>>> | Policy.Adds<PolicyOf<S>>

export type ServicesOf<S> = Policy.Services<PolicyOf<S>>

/** A policy with the types of its work kept. The public signature says what it really adds and requires. */
export type Apply = <A, E, R>(work: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

export const chooser = <Request>(source: Source<Request, unknown>): (request: Request) => Apply => {
  const fixed = Predicate.hasProperty(source, "protect") ? source.protect : source
  if (Predicate.hasProperty(fixed, TypeId)) return () => fixed as unknown as Wrap as Apply
  if (typeof source === "function" && !Effect.isEffect(source)) return source as never
  throw new Cause.IllegalArgumentError(
    `Expected a policy, a dependency, or a function from a request to a policy, got ${Formatter.format(source)}`
  )
}
