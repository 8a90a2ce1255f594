import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as RateLimiter from "effect/persistence/RateLimiter"
import type * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type * as Bulkhead from "../../Bulkhead.ts"
import type * as CircuitBreaker from "../../CircuitBreaker.ts"
import type * as Hedge from "../../Hedge.ts"
import type * as Limit from "../../Limit.ts"
import type * as Policy from "../../Policy.ts"
import type * as RateLimit from "../../RateLimit.ts"
import type * as Retry from "../../Retry.ts"

/** A duration, or one with `Timeout`'s `abandon`. */
export type TimeLimit = Duration.Input | { readonly duration: Duration.Input; readonly abandon?: boolean | undefined }

/** A dependency's policies, from the innermost to the outermost. Every key is optional. */
export interface Options {
  /** Shown in the status: who owns it, and why these limits. */
  readonly description?: string | undefined
  /** For one attempt, from when it starts to run. */
  readonly timeout?: TimeLimit | undefined
  /** `FleetBulkhead.make({ ... })`, under the dependency's own name. */
  readonly fleet?: Effect.Effect<Policy.Any, unknown, unknown> | undefined
  readonly rateLimit?: RateLimit.Settings | undefined
  readonly bulkhead?: Bulkhead.Settings | undefined
  readonly breaker?: CircuitBreaker.Settings | undefined
  /** Hedges the calls that are `idempotent`. */
  readonly hedge?: Hedge.Settings | undefined
  readonly retry?: Retry.Settings<unknown, unknown> | undefined
  /** For the whole operation, waits and retries included. */
  readonly deadline?: TimeLimit | undefined
  /** Calls are safe to repeat, so timeouts are retried and slow calls hedged. Default: `false`. */
  readonly idempotent?: boolean | undefined
  readonly classify?: ((error: unknown) => "answer" | "throttled" | "unsent" | "failure" | undefined) | undefined
  /** Errors that it rejects are answers, not faults: the breaker counts them as successes, and none is retried. */
  readonly isFailure?: ((error: unknown) => boolean) | undefined
}

/** What `O` has under `K`, or `never`. */
type At<O, K extends keyof Options> = K extends keyof O ? NonNullable<O[K]> : never

type If<O, K extends keyof Options, Then> = [At<O, K>] extends [never] ? never : Then

/** `Part` if `O` surely has `K`, and `undefined` if it surely has not. */
type PartIf<O, K extends keyof Options, Part> = If<O, K, Part> | (O extends Record<K, object> ? never : undefined)

type ScheduleOf<O> = At<O, "retry"> extends infer R
  ? R extends { readonly schedule: Schedule.Schedule<unknown, never, infer E, infer S> } ? [E, S] : never
  : never

type Fleet<O> = Extract<Effect.Success<At<O, "fleet">>, Policy.Any>

export type Partitions<O> = At<O, "bulkhead"> extends infer B
  ? B extends { readonly partitions: infer P } ? keyof P & string : never
  : never

/** Exactly the errors that the policies in `O` can raise. */
export type Errors<Name extends string, O> =
  | If<O, "timeout" | "deadline", Cause.TimeoutError>
  | If<O, "fleet", Policy.Adds<Fleet<O>>>
  | If<O, "rateLimit", RateLimit.RateLimitError<Name>>
  | If<O, "bulkhead", Bulkhead.BulkheadError<Name>>
  | If<O, "breaker", CircuitBreaker.CircuitBreakerError<Name>>
  | ScheduleOf<O>[0]

export type LayerError<O> = Effect.Error<At<O, "fleet">>

export type LayerServices<O> =
  | Exclude<Effect.Services<At<O, "fleet">>, Scope.Scope>
  | If<O, "rateLimit", RateLimiter.RateLimiter>
  | ScheduleOf<O>[1]

/** What one call can decide. Partition, key, weight and priority go to the bulkhead. */
export type CallOptions<O> =
  & { readonly idempotent?: boolean | undefined }
  & ([At<O, "bulkhead">] extends [never] ? unknown : Bulkhead.CallOptions<Partitions<O>>)

/** The service of a dependency: its pipeline, which needs no further service, and the parts of it. */
export interface Shape<Name extends string, O> {
  readonly protect: Policy.Policy<Errors<Name, O>>
  readonly with: (options: CallOptions<O>) => Policy.Policy<Errors<Name, O>>
  readonly drain: Effect.Effect<void>
  readonly bulkhead: PartIf<O, "bulkhead", Bulkhead.Bulkhead<Name, Partitions<O>>>
  readonly breaker: PartIf<O, "breaker", CircuitBreaker.CircuitBreaker<Name>>
  readonly rateLimit: PartIf<O, "rateLimit", RateLimit.RateLimit<Name>>
  readonly fleet: PartIf<O, "fleet", Fleet<O>>
}

type Whole =
  | Duration.Input
  | Schedule.Schedule<unknown, never, unknown, unknown>
  | Limit.Limit
  | Retry.Budget
  | Function

type Patch<T> = T extends Whole ? T : T extends object ? { readonly [K in keyof T]?: Patch<T[K]> } : T

/** Any fields of the policies that `O` has. Another policy would change the error type. */
export type Overrides<O> = {
  readonly [K in Exclude<keyof O, "fleet"> & keyof Options | "description" | "idempotent" | "isFailure"]?: K extends
    "retry" ? Patch<Retry.Settings<ScheduleOf<O>[0], ScheduleOf<O>[1]>>
    : Patch<Options[K]>
}

type KeysOf<T> = T extends unknown ? keyof T : never

type Known<T, Allowed> = T extends object
  ? { readonly [K in keyof T]: K extends KeysOf<Allowed> ? unknown : { readonly unknownOption: K } }
  : T

/** Makes a misspelt key a compile error, which inferring `O` would not. */
export type NoExcess<O> = {
  readonly [K in keyof O]: K extends "bulkhead" | "breaker" | "retry" | "hedge" | "rateLimit" ? Known<O[K], Options[K]>
    : K extends keyof Options ? unknown
    : { readonly unknownOption: K }
}

/** `S`, with `Added` among the errors of each Effect that it has or returns. */
export type Protected<S, Added> = {
  readonly [K in keyof S]: ProtectedMember<S[K], Added>
}

type ProtectedMember<M, Added> = M extends Effect.Effect<infer A, infer E, infer R> ? Effect.Effect<A, E | Added, R>
  : M extends (...args: infer Args) => Effect.Effect<infer A, infer E, infer R>
    ? (...args: Args) => Effect.Effect<A, E | Added, R>
  : M extends Function | Iterable<unknown> | { readonly pipe: unknown } | PromiseLike<unknown> | Date | RegExp | Error ?
    M
  : M extends object ? Protected<M, Added>
  : M
