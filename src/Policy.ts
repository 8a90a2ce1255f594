/**
 * A policy is a function from Effect to Effect whose type says exactly what it does to the errors.
 *
 * @module
 */
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type * as Types from "effect/Types"
import { asPolicy, type TypeId, type Wrap } from "./internal/kernel/policy.ts"

/** Carries a policy's type parameters, for `pipeline` to read. */
export interface Variance<out Adds, out Handles, out Alt, out R> {
  readonly [TypeId]: {
    readonly _Adds: Types.Covariant<Adds>
    readonly _Handles: Types.Covariant<Handles>
    readonly _Alt: Types.Covariant<Alt>
    readonly _R: Types.Covariant<R>
  }
}

/**
 * It may fail with `Adds`, removes the errors in `Handles`, may succeed with `Alt` in their place, and requires `R`.
 * The work's own errors pass through as they are. Extend it by interface: an intersection makes `pipe` lose the types.
 */
export interface Policy<Adds = never, Handles = never, Alt = never, R = never> extends Variance<Adds, Handles, Alt, R> {
  <A, E, R2>(work: Effect.Effect<A, E, R2>): Effect.Effect<A | Alt, Exclude<E, Handles> | Adds, R2 | R>
  /**
   * The same for a Stream, which counts as one call. Nothing is retried or hedged once an element has gone out.
   *
   * The source runs in a fiber of its own, and never reads ahead of its reader. It is admitted at the first pull. A
   * reader that stops early ends the call as a success, and one that fails or is interrupted interrupts it. A breaker
   * judges a Stream by how it ends, but a probe by its first element. `slowCall`, a hedge's `percentile` and an
   * adaptive limit measure the time to the first element.
   *
   * A reader keeps the permit while it works on an element. If it calls the same full bulkhead, it is refused with
   * `Deadlock`. Behind `Stream.buffer` that cannot be seen, and it waits for `maxWait`.
   */
  readonly stream: <A, E, R2>(
    stream: Stream.Stream<A, E, R2>
  ) => Stream.Stream<A | Alt, Exclude<E, Handles> | Adds, R2 | R>
}

/** Any policy. */
export type Any = Variance<unknown, unknown, unknown, unknown>

/** The errors that a policy can raise. */
export type Adds<P extends Any> = Types.Covariant.Type<P[typeof TypeId]["_Adds"]>

/** The errors that a policy removes. */
export type Handles<P extends Any> = Types.Covariant.Type<P[typeof TypeId]["_Handles"]>

/** What a policy can succeed with in place of the work. */
export type Alt<P extends Any> = Types.Covariant.Type<P[typeof TypeId]["_Alt"]>

/** The services that a policy requires. */
export type Services<P extends Any> = Types.Covariant.Type<P[typeof TypeId]["_R"]>

/**
 * Defines a policy of your own that wraps work. For one that admits or refuses calls, see `Guard`. Give the type parameters that it needs; the compiler holds `apply` to them.
 *
 * @example
 * const traced = Policy.make((work) => Effect.withSpan(work, "delivery"))
 * const nonEmpty = Policy.make<Empty>((work) => Effect.tap(work, (value) => value === "" ? new Empty() : Effect.void))
 */
export const make = <Adds = never, Handles = never, Alt = never, R = never>(
  apply: <A, E, R2>(
    work: Effect.Effect<A, E, R2>
  ) => Effect.Effect<
    A | NoInfer<Alt>,
    ([NoInfer<Handles>] extends [never] ? E : Exclude<E, NoInfer<Handles>>) | NoInfer<Adds>,
    R2 | NoInfer<R>
  >
): Policy<NoInfer<Adds>, NoInfer<Handles>, NoInfer<Alt>, NoInfer<R>> => asPolicy((work) => apply(work))

/** The errors left by policies applied in order: each may remove what earlier ones added. */
type AddedBy<Policies extends ReadonlyArray<Any>, SoFar = never> = Policies extends
  readonly [infer First extends Any, ...infer Rest extends ReadonlyArray<Any>]
  ? AddedBy<Rest, Exclude<SoFar, Handles<First>> | Adds<First>>
  : SoFar | Adds<Policies[number]>

/**
 * Joins policies into one, innermost first, as `pipe` reads.
 *
 * A `Dependency` uses this order, for these reasons:
 *
 * - Timeout: waiting does not spend the attempt's time, and the breaker sees a hang as a failure.
 * - Rate limit, then fleet: a turn is taken last, so no later wait can bunch the starts.
 * - Bulkhead: each attempt takes its own permit, and none is held during backoff. A retry or hedge inside it would run
 *   all its attempts on one permit, abandoned ones included. It shares a fiber with a timeout directly inside it.
 * - Guards: a call that they refuse takes no permit.
 * - Breaker: an open one spends no permit, and it judges each attempt.
 * - Hedge, then retry: each further attempt passes the breaker and the bulkhead again.
 * - Shed: a call is refused before any other policy has worked on it.
 * - Deadline: it bounds all of it, waits included.
 * - Your fallback: further in, it would hide failures from the breaker and the retry.
 *
 * @example
 * const protect = Policy.pipeline(timeout, bulkhead, breaker, retry)
 */
export const pipeline = <const Policies extends ReadonlyArray<Any>>(
  ...policies: Policies
): Policy<AddedBy<Policies>, Handles<Policies[number]>, Alt<Policies[number]>, Services<Policies[number]>> =>
  asPolicy((work) => {
    for (const policy of policies) work = (policy as unknown as Wrap)(work)
    return work
  })
