/**
 * Spreads calls over several upstreams, or fails over from one to the next. Each member is a compartment of its own,
 * named `balancer/member`. A retry or hedge goes to another member, and a member's rejection moves on at no cost.
 *
 * @module
 */
import type * as Cause from "effect/Cause"
import type * as Config from "effect/Config"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type * as Dependency from "./Dependency.ts"
import type * as Execution from "./Execution.ts"
import * as internal from "./internal/balancer/BalancerError.ts"
import { makeBalancer } from "./internal/balancer/make.ts"
import type { ownOptions } from "./internal/balancer/options.ts"
import type * as Retry from "./Retry.ts"

/** The balancer has no members, or is closed. When every member refuses, the caller gets one of their rejections. */
export interface BalancerError<Name extends string = string> extends internal.BalancerError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const BalancerError: typeof internal.BalancerError = internal.BalancerError

/** The error of any balancer, as `new` and the Schema give it. */
export type { BalancerError as AnyBalancerError } from "./internal/balancer/BalancerError.ts"

/** The policies that each member has for itself, as in a `Dependency`. */
export interface MemberOptions
  extends Omit<Dependency.Options, "retry" | "hedge" | "deadline" | "idempotent" | "drain">
{}

/** Makes a misspelt or misplaced key of `each` a compile error. */
export type NoExcess<Each> = Each extends unknown ?
    & Dependency.NoExcess<Each>
    & { readonly [K in Exclude<keyof Each, keyof MemberOptions>]: { readonly unknownOption: K } }
  : never

/** The options that hold for all the members together. */
export interface Settings<E = never, R = never> extends Schema.Struct.Encoded<typeof ownOptions> {
  /** Each retry goes to another member. */
  readonly retry?: Retry.Settings<E, R> | undefined
  /** Hedges the calls that are `idempotent`, at another member. */
  readonly hedge?: Dependency.Options["hedge"]
}

/** The options of `make`. */
export interface Options<Name extends string, Target, Each, Deadline, E = never, R = never> extends Settings<E, R> {
  readonly name: Name
  /** What the work is given for each member, such as its URL or its client, under the member's name. */
  readonly members: Readonly<Record<string, Target>>
  /** The policies of each member. Where members differ, a function, which is asked for each new value. */
  readonly each?:
    | Each & NoInfer<NoExcess<Each>>
    | ((target: NoInfer<Target>, name: string) => Each & NoInfer<NoExcess<Each>>)
    | undefined
  /** For the whole call, waits and retries included. For a Stream, until its end. */
  readonly deadline?: Deadline
}

/** Exactly the errors that a balancer and the policies in `Each` can raise. */
export type Errors<Name extends string, Each> =
  | BalancerError<Name>
  | (Each extends unknown ? Dependency.Errors<`${Name}/${string}`, Each> : never)

/** What making a member can fail with. */
export type MemberError<Each> = Each extends unknown ? Dependency.LayerError<Each> : never

/** What making a member requires. */
export type MemberServices<Each> = Each extends unknown ? Dependency.LayerServices<Each> : never

/** What one call can decide. Its `timeout` is for each attempt. */
export type CallOptions<Each, R = never> = Each extends unknown ? Dependency.CallOptions<Each, R> & Execution.Options
  : never

/** The ways to make a call, which may fail with `Adds`. */
export interface Calls<Target, Adds, R = never> {
  /** Runs the work with one member's target. Work that is not `idempotent` takes effect at most once. */
  readonly run: <A, E, R2>(work: (target: Target) => Effect.Effect<A, E, R2>) => Effect.Effect<A, E | Adds, R | R2>
  /** The same for a Stream, which stays with its member once an element has gone out. */
  readonly stream: <A, E, R2>(source: (target: Target) => Stream.Stream<A, E, R2>) => Stream.Stream<A, E | Adds, R | R2>
}

/** A set of members, which lasts for a Scope. `Adds` is what its retry and deadline can fail with. */
export interface Balancer<Name extends string, Target, Each = {}, Adds = never, SetError = never>
  extends Calls<Target, Errors<Name, Each> | Adds>
{
  /** The same calls, with choices such as a key or a cost. A time adds `TimeoutError`. */
  readonly with: {
    <R = never>(
      options: CallOptions<Each, R> & { readonly [K in keyof Dependency.CallTimes]?: undefined }
    ): Calls<Target, Errors<Name, Each> | Adds, NoInfer<R>>
    <R = never>(
      options: CallOptions<Each, R> & Dependency.CallTimes
    ): Calls<Target, Errors<Name, Each> | Adds | Cause.TimeoutError, NoInfer<R>>
  }
  /**
   * Replaces the members. A name that stays keeps its compartment, and a new one starts slowly. One that is gone starts
   * no more work, and closes once its work has ended, which this does not wait for. When a queued call's turn comes, it
   * gets the name's new value or, if the name is gone, goes to another member with no retry spent, and may queue there.
   *
   * A name that comes back gets no fresh limits. Its running work still counts, and so does what it has spent of a rate
   * limit, until the window has passed. One with an open circuit is kept while that is open, for five minutes at most.
   */
  readonly setMembers: (members: Readonly<Record<string, Target>>) => Effect.Effect<void, MemberError<Each> | SetError>
  /** Closes it now, as closing its Scope would: new calls are refused, and accepted ones get time to end. */
  readonly drain: Effect.Effect<void>
}

/**
 * Makes a balancer. By default it draws two members, and picks the better by latency, failures and work in flight.
 *
 * The draws come from Effect's `Random`, so a test can seed them. Work in flight includes abandoned work.
 *
 * A member is sick after five failures in a row. It gets one trial call after a second, and then less often, down to
 * one in ten seconds. While most members are sick, `"least-loaded"` uses them all. A throttled member is left alone for
 * its `Retry-After`, up to five minutes, unless no other takes the call. A member that recovers or is added starts with
 * a tenth of its share.
 *
 * A call queues only if no well member has room, and in one queue at most. If all refuse, the caller gets the rejection
 * that ends soonest. A retry or hedge does not wait for the first member's `Retry-After`.
 *
 * In the status, the balancer has `balancer: { members, sick }`, and each member has `member: { state, active, calls,
 * latencyMillis }`.
 *
 * `x-should-retry: false` ends the retries under `"least-loaded"`. Under `"in-order"` the call goes on to the next
 * member.
 *
 * @example
 * const replicas = yield* Balancer.make({
 *   name: "search",
 *   members: { a: urlA, b: urlB },
 *   each: { timeout: "1 second", bulkhead: { limit: 8 }, breaker: {} },
 *   retry: { times: 2 },
 *   idempotent: true
 * })
 * yield* replicas.run((url) => query(url))
 */
export const make = <
  const Name extends string,
  Target,
  const Each extends MemberOptions = {},
  Deadline extends Dependency.TimeLimit | undefined = undefined,
  E = never,
  R = never
>(options: Options<Name, Target, Each, Deadline, E, R>): Effect.Effect<
  Balancer<Name, Target, Each, E | (Deadline extends undefined ? never : Cause.TimeoutError)>,
  MemberError<Each>,
  Scope.Scope | MemberServices<Each> | R
> => makeBalancer(options, false) as never

/**
 * `make`, with any fields that `Config` has changed: the balancer's own, such as `SEARCH_RETRY_TIMES`, and those of all
 * its members, such as `SEARCH_EACH_BULKHEAD_LIMIT`.
 *
 * @example
 * const replicas = yield* Balancer.makeConfig({ name: "search", members, each: { bulkhead: { limit: 8 } } })
 */
export const makeConfig = <
  const Name extends string,
  Target,
  const Each extends MemberOptions = {},
  Deadline extends Dependency.TimeLimit | undefined = undefined,
  E = never,
  R = never
>(options: Options<Name, Target, Each, Deadline, E, R>): Effect.Effect<
  Balancer<Name, Target, Each, E | (Deadline extends undefined ? never : Cause.TimeoutError), Config.ConfigError>,
  MemberError<Each> | Config.ConfigError,
  Scope.Scope | MemberServices<Each> | R
> => makeBalancer(options, true) as never
