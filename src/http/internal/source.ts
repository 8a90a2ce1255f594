import type * as Policy from "../../Policy.ts"

export { type Apply, chooser } from "../../internal/extension/remote.ts"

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
