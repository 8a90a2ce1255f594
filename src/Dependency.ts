/**
 * One scoped layer for each dependency, with its policies in the safe order. From the inside out: timeout, rate limit,
 * fleet, bulkhead, your own guards, breaker, hedge, retry, shed, deadline.
 *
 * @module
 */
import type * as Cause from "effect/Cause"
import type * as Config from "effect/Config"
import type * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type * as Bulkhead from "./Bulkhead.ts"
import type * as CircuitBreaker from "./CircuitBreaker.ts"
import type * as Control from "./Control.ts"
import type * as Execution from "./Execution.ts"
import type * as Guard from "./Guard.ts"
import type * as Hedge from "./Hedge.ts"
import type { ownFields } from "./internal/dependency/definitions.ts"
import { fromConfig } from "./internal/dependency/options.ts"
import { makeService } from "./internal/dependency/service.ts"
import type * as Limit from "./Limit.ts"
import type * as LoadShedder from "./LoadShedder.ts"
import type * as Policy from "./Policy.ts"
import type * as RateLimit from "./RateLimit.ts"
import * as Rejection from "./Rejection.ts"
import type * as Retry from "./Retry.ts"
import type * as Timeout from "./Timeout.ts"

/** A duration, or one with `Timeout`'s `abandon`. */
export type TimeLimit = Duration.Input | { readonly duration: Duration.Input; readonly abandon?: boolean | undefined }

/** A dependency's policies, from the innermost to the outermost. Every key is optional. */
export interface Options extends Schema.Struct.Encoded<typeof ownFields> {
  /** For one attempt, from when it starts to run. For a Stream, for each element. */
  readonly timeout?: TimeLimit | undefined
  readonly rateLimit?: RateLimit.Settings | undefined
  /** `FleetBulkhead.make({ ... })`, under the dependency's own name. */
  readonly fleet?: Effect.Effect<Policy.Any, unknown, unknown> | undefined
  readonly bulkhead?: Bulkhead.Settings | undefined
  /** Your own, made by `Guard.define`, innermost first. */
  readonly guards?: ReadonlyArray<Guard.Use> | undefined
  readonly breaker?: CircuitBreaker.Settings | undefined
  /** Hedges the calls that are `idempotent`. */
  readonly hedge?: Hedge.Settings | undefined
  readonly retry?: Retry.Settings<unknown, unknown> | undefined
  /** `{}` refuses calls while the event loop is overloaded. For the requests that a service takes in. */
  readonly shed?: LoadShedder.Settings | undefined
  /**
   * For the whole call, waits and retries included. For a Stream, until its end. Without a shorter `timeout`, an
   * attempt that it cuts off counts against the breaker.
   */
  readonly deadline?: TimeLimit | undefined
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

type Guards<O> = At<O, "guards"> extends infer All ? All extends ReadonlyArray<infer G> ? G : never : never

type GuardErrors<Name extends string, G> = G extends Guard.Use<infer Kind, infer Reason> ?
  Guard.GuardError<Name, Kind, Reason>
  : never

type GuardServices<G> = G extends Guard.Use<string, string, unknown, infer R> ? R : never

type KindOf<G> = G extends Guard.Use<infer Kind> ? Kind : never

/** The names of the bulkhead's partitions. */
export type Partitions<O> = At<O, "bulkhead"> extends infer B
  ? B extends { readonly partitions: infer P } ? keyof P & string : never
  : never

/** The names of the rate limit's quotas. */
export type Quotas<O> = At<O, "rateLimit"> extends infer R
  ? R extends { readonly quotas: infer Q } ? keyof Q & string : never
  : never

/** Exactly the errors that the policies in `O` can raise. */
export type Errors<Name extends string, O> =
  | If<O, "timeout" | "deadline", Cause.TimeoutError>
  | If<O, "fleet", Policy.Adds<Fleet<O>>>
  | If<O, "rateLimit", RateLimit.RateLimitError<Name>>
  | If<O, "bulkhead", Bulkhead.BulkheadError<Name>>
  | If<O, "breaker", CircuitBreaker.CircuitBreakerError<Name>>
  | If<O, "shed", LoadShedder.OverloadError<Name>>
  | GuardErrors<Name, Guards<O>>
  | ScheduleOf<O>[0]

/** What the layer can fail with. */
export type LayerError<O> = Effect.Error<At<O, "fleet">>

/** What the layer requires. */
export type LayerServices<O> =
  | Exclude<Effect.Services<At<O, "fleet">>, Scope.Scope>
  | GuardServices<Guards<O>>
  | ScheduleOf<O>[1]

/** What one call can decide. A key, partition, weight or priority is for this dependency's own policies. */
export type CallOptions<O, R = never> =
  & {
    readonly idempotent?: boolean | undefined
    /** `false` makes one attempt only, unless `hedge` is `true`. */
    readonly retry?: boolean | undefined
    readonly hedge?: boolean | undefined
    /** What each attempt takes from the rate limit's quotas. */
    readonly cost?: RateLimit.Cost<Quotas<O>> | undefined
    /**
     * Gets the exit of each `Work` promise in the call that settles after it was interrupted. The steps after that
     * promise never ran. Other work that ran on, such as an uninterruptible region, gives the exit of its fiber. An
     * Effect that it returns runs with the caller's services, may call this dependency, and is waited for by a drain.
     */
    readonly onLate?: ((exit: Exit.Exit<unknown, unknown>) => Effect.Effect<unknown, unknown, R> | void) | undefined
  }
  & ([At<O, "bulkhead">] extends [never] ?
    [At<O, "rateLimit" | "breaker" | "guards" | "shed">] extends [never] ? unknown : Execution.Options
    : Bulkhead.CallOptions<Partitions<O>>)

/** Times for one call, in place of the dependency's. */
export interface CallTimes {
  readonly timeout?: Duration.Input | undefined
  readonly deadline?: Duration.Input | undefined
}

/** A dependency's `with`. A time adds `TimeoutError`, even to a dependency that has none of its own. */
export interface With<Name extends string, O, R> {
  <R2 = never>(
    options: CallOptions<O, R2> & { readonly [K in keyof CallTimes]?: undefined }
  ): Policy.Policy<Errors<Name, O>, never, never, R | NoInfer<R2>>
  <R2 = never>(
    options: CallOptions<O, R2> & CallTimes
  ): Policy.Policy<Errors<Name, O> | Cause.TimeoutError, never, never, R | NoInfer<R2>>
}

/** The service of a dependency: its pipeline, which needs no further service, and its policies, a guard under its kind. */
export type Shape<Name extends string, O> =
  & {
    readonly protect: Policy.Policy<Errors<Name, O>>
    readonly with: With<Name, O, never>
    readonly drain: Effect.Effect<void>
    readonly update: (changes: Changes<O>) => Effect.Effect<void, Control.ChangeError>
    readonly timeout: Timeout.Timeout
    readonly fleet: PartIf<O, "fleet", Fleet<O>>
    readonly rateLimit: PartIf<O, "rateLimit", RateLimit.RateLimit<Name, Quotas<O>>>
    readonly bulkhead: PartIf<O, "bulkhead", Bulkhead.Bulkhead<Name, Partitions<O>>>
    readonly breaker: PartIf<O, "breaker", CircuitBreaker.CircuitBreaker<Name>>
    readonly deadline: Timeout.Timeout
  }
  & { readonly [K in keyof O & "hedge"]: PartIf<O, K, Hedge.Hedge> }
  & { readonly [K in keyof O & "retry"]: PartIf<O, K, Retry.Retry<ScheduleOf<O>[0]>> }
  & { readonly [K in keyof O & "shed"]: PartIf<O, K, LoadShedder.LoadShedder<Name>> }
  & { readonly [G in Guards<O> as KindOf<G>]: Guard.Guard<GuardErrors<Name, G>> }

type Whole =
  | Duration.Input
  | Schedule.Schedule<unknown, never, unknown, unknown>
  | Limit.Limit
  | Retry.Budget
  | Function

type PatchFields<T> = { readonly [K in keyof T]?: Patch<T[K]> }

// A record, such as that of the quotas, would pass for a duration's object.
type Patch<T> = T extends Whole ? string extends keyof T ? PatchFields<T> : T : T extends object ? PatchFields<T> : T

/** Any fields of the policies that `O` has. Another policy would change the error type. */
export type Overrides<O> =
  & {
    readonly [K in Exclude<keyof O, "fleet" | "guards"> & keyof Options | keyof typeof ownFields]?: K extends "retry"
      ? Patch<Retry.Settings<ScheduleOf<O>[0], ScheduleOf<O>[1]>>
      : Patch<Options[K]>
  }
  & { readonly [G in Guards<O> as KindOf<G>]?: G extends Guard.Use ? G["options"] : never }

type Settable<T> = T extends Duration.Input ? T
  : T extends Function | Schedule.Schedule<unknown, never, unknown, unknown> | Retry.Budget ? never
  : T extends object ? { readonly [K in keyof T]?: Settable<T[K]> }
  : T

/** A fleet bulkhead's options, which the type of `FleetBulkhead.make` does not carry. */
export interface FleetChanges extends Settable<Pick<Bulkhead.Settings, "queue" | "drain" | "stuckAfter">> {
  readonly limit?: number | undefined
  readonly lease?: Duration.Input | undefined
  readonly whenStoreDown?: { readonly localLimit: number } | undefined
  readonly giveUpStuck?: boolean | undefined
}

/** Any options of the policies that `O` has, but for those that are code, such as functions and Schedules. */
export type Changes<O> =
  & { readonly [K in keyof Overrides<O>]?: Settable<Overrides<O>[K]> }
  & { readonly [K in keyof O & "fleet"]?: FleetChanges }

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

/** `S`, with `Added` among the errors of each Effect and Stream that it has or returns. */
export type Protected<S, Added> = {
  readonly [K in keyof S]: ProtectedMember<S[K], Added>
}

/** Stands in for a method whose type `protectAll` would get wrong. */
export interface GenericMethod_UseProtectOnEachCall {
  readonly error:
    "protectAll cannot keep the type of a generic or overloaded method: use protect or stream on each call"
}

type Protectable = Effect.Effect<unknown, unknown, unknown> | Stream.Stream<unknown, unknown, unknown>

type WithError<T, Added> = T extends Effect.Effect<infer A, infer E, infer R> ? Effect.Effect<A, E | Added, R>
  : T extends Stream.Stream<infer A, infer E, infer R> ? Stream.Stream<A, E | Added, R>
  : T

/** What a method returns, by its last four overloads. */
type Results<M> = M extends
  { (...args: never): infer A; (...args: never): infer B; (...args: never): infer C; (...args: never): infer D }
  ? A | B | C | D
  : never

type ProtectedMember<M, Added> = M extends Protectable ? WithError<M, Added>
  : M extends (...args: infer Args) => infer Result ? [Extract<Result | Results<M>, Protectable>] extends [never] ? M
    : ((...args: Args) => Result) extends M ? (...args: Args) => WithError<Result, Added>
    : GenericMethod_UseProtectOnEachCall
  : M extends Function | Iterable<unknown> | { readonly pipe: unknown } | PromiseLike<unknown> | Date | RegExp | Error ?
    M
  : M extends object ? Protected<M, Added>
  : M

/** The class that `Service` returns: the key of the service, and everything that callers need. */
export interface Dependency<Self, Name extends string, O>
  extends Context.ServiceClass<Self, `effect-bulkhead/Dependency/${Name}#${string}`, Shape<Name, O>>
{
  /** The dependency's name. */
  readonly compartment: Name
  /** The options in its code. */
  readonly options: O
  /** Runs work under the dependency's policies. */
  readonly protect: Policy.Policy<Errors<Name, O>, never, never, Self>
  /** The same for a Stream. Nothing is retried or hedged once an element has gone out. */
  readonly stream: Policy.Policy<Errors<Name, O>, never, never, Self>["stream"]
  /** `protect`, with choices for one call. */
  readonly with: With<Name, O, Self>
  /**
   * Protects every Effect and Stream that an object has or returns. The result does not require the dependency. It goes
   * to any depth, and leaves promises alone. Calling a generic or overloaded method is a compile error.
   */
  readonly protectAll: <S extends object>(
    service: S
  ) => Effect.Effect<Protected<S, Errors<Name, O>>, never, Self>
  /**
   * Matches this dependency's own rejections, and not those of one nested in it. If work that has had an effect calls
   * its own dependency, is refused and does not handle that, the outer call dies: `refused` would wrongly say that
   * nothing started.
   */
  readonly refused: Rejection.Matcher<Extract<Errors<Name, O>, Rejection.Rejection<Name>>>
  /**
   * Closes it now, as closing the layer would: new calls are refused, and accepted ones get time to end. Then the work
   * that holds a permit is interrupted. Where no policy has a rejection, a later call is a defect.
   */
  readonly drain: Effect.Effect<void, never, Self>
  /** Changes options while it runs, all or none. Permits, waiters, windows and spent quota are kept. */
  readonly update: (changes: Changes<O>) => Effect.Effect<void, Control.ChangeError, Self>
  /** Provide it once: each build has a limit of its own. */
  readonly layer: Layer.Layer<Self, LayerError<O>, LayerServices<O>>
  /** `layer` with some fields changed, as for a test. */
  readonly layerWith: (overrides: Overrides<O>) => Layer.Layer<Self, LayerError<O>, LayerServices<O>>
  /** `layer` with any fields that `Config` has changed, such as `DELIVERY_BULKHEAD_LIMIT`. */
  readonly layerConfig: Layer.Layer<Self, LayerError<O> | Config.ConfigError, LayerServices<O>>
}

/**
 * Declares a dependency. Its error type has only what the policies present can raise.
 *
 * @example
 * class Delivery extends Dependency.Service<Delivery>()("delivery", {
 *   timeout: "2 seconds",
 *   bulkhead: { limit: 8 },
 *   breaker: {}
 * }) {}
 */
export const Service =
  <Self>() =>
  <const Name extends string, const O extends Options>(
    name: Name,
    options: O & NoInfer<NoExcess<O>>
  ): Dependency<Self, Name, O> => Object.assign(makeService(name, options), { refused: Rejection.from(name) }) as never

/** Any class made by `Service`. */
export interface Any {
  readonly compartment: string
  readonly options: unknown
  readonly layerConfig: Layer.Any
}

/**
 * The `layerConfig` of several dependencies, which reports the mistakes of all of them in one error.
 *
 * @example
 * Dependency.layerConfig(Delivery, Payments).pipe(Layer.provide(ConfigFile.layer("limits.yaml")))
 */
export const layerConfig = <const All extends readonly [Any, ...Array<Any>]>(...dependencies: All): Layer.Layer<
  Layer.Success<All[number]["layerConfig"]>,
  Layer.Error<All[number]["layerConfig"]>,
  Layer.Services<All[number]["layerConfig"]>
> => {
  const layers = dependencies.map(({ layerConfig }) => layerConfig as Layer.Layer<never>)
  const checked = fromConfig(dependencies.map(({ compartment, options }) => ({ name: compartment, options })))
  return Layer.unwrap(Effect.as(checked, Layer.mergeAll(Layer.empty, ...layers))) as never
}
