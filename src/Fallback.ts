/**
 * Answers in place of failed work. A fallback removes from the type what it handles, and is counted in the metrics.
 * Defects and interruptions always pass through.
 *
 * The `compartment` of `fallback.calls.total` is that of the rejection handled, or the name of a `lastGood`.
 *
 * @module
 */
import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import { fallbacksKind, reportFallback } from "./internal/compartment/fallbacks.ts"
import { register } from "./internal/compartment/Registry.ts"
import { frameOf } from "./internal/kernel/Frame.ts"
import { asPolicy } from "./internal/kernel/policy.ts"
import { check } from "./internal/options/check.ts"
import * as internal from "./internal/policies/fallback/LastGood.ts"
import type * as Policy from "./Policy.ts"
import type { Matches, Rejection } from "./Rejection.ts"

/** A policy for work that fails with `In`. Inside `pipe`, `In` is the work's error; elsewhere it is `unknown`. */
export interface Fallback<In, Adds, Handles, Alt, R> extends Policy.Variance<Adds, Handles, Alt, R> {
  <A, E, R2>(
    work: Effect.Effect<A, E, R2> & Effect.Effect<unknown, In, unknown>
  ): Effect.Effect<A | Alt, Exclude<E, Handles> | Adds, R2 | R>
  /** The same for a Stream. The answer is its last element. */
  readonly stream: <A, E, R2>(
    stream: Stream.Stream<A, E, R2> & Stream.Stream<unknown, In, unknown>
  ) => Stream.Stream<A | Alt, Exclude<E, Handles> | Adds, R2 | R>
}

/** What a handler gets: the members of `In` that match, or `Otherwise` where `In` is not known. */
type Caught<In, Match, Otherwise = Match> = unknown extends In ? Otherwise : Extract<In, Match>

type Tagged<Tag> = { readonly _tag: Tag }

type TagOf<In> = unknown extends In ? string : Extract<In, Tagged<string>>["_tag"]

type ByTag<Tag> = Tag extends (Rejection | Cause.TimeoutError)["_tag"]
  ? Extract<Rejection | Cause.TimeoutError, Tagged<Tag>>
  : Tagged<Tag>

const make = <F>(
  matches: (error: unknown) => boolean,
  answer: (error: never) => Effect.Effect<unknown, unknown, unknown>
): F =>
  asPolicy<F>((work) =>
    Effect.catchIf(work, matches, (error) =>
      Effect.withFiber((fiber) => {
        reportFallback(fiber, error)
        return Effect.map(answer(error as never), (value) => (frameOf(fiber)?.attempt?.markRecovered(), value))
      }))
  )

/**
 * Answers the errors that `matches` accepts. A type guard removes them from the type; a plain predicate cannot.
 *
 * @example
 * quote.pipe(Delivery.protect, Fallback.when(Delivery.refused, () => Effect.succeed(Unavailable)))
 */
export const when: {
  <In, Handles, A, E, R>(
    matches: Matches<Handles>,
    answer: (error: NoInfer<Caught<In, Handles>>) => Effect.Effect<A, E, R>
  ): Fallback<In, E, Handles, A, R>
  <In, Handles extends In, A, E, R>(
    matches: (error: NoInfer<In>) => error is Handles,
    answer: (error: NoInfer<Handles>) => Effect.Effect<A, E, R>
  ): Fallback<In, E, Handles, A, R>
  <In, Handles, A, E, R>(
    matches: (error: unknown) => error is Handles,
    answer: (error: NoInfer<Caught<In, Handles>>) => Effect.Effect<A, E, R>
  ): Fallback<In, E, Handles, A, R>
  <In, A, E, R>(
    matches: (error: NoInfer<In>) => boolean,
    answer: (error: NoInfer<In>) => Effect.Effect<A, E, R>
  ): Fallback<In, E, never, A, R>
} = make as never

/**
 * Answers the errors with one of these tags.
 *
 * @example
 * quote.pipe(timeout, Fallback.tag("TimeoutError", () => Effect.succeed(Unavailable)))
 */
export const tag = <In, const Tag extends TagOf<In>, A, E, R>(
  tags: Tag | ReadonlyArray<Tag>,
  answer: (error: NoInfer<Caught<In, Tagged<Tag>, ByTag<Tag>>>) => Effect.Effect<A, E, R>
): Fallback<In, E, Tagged<Tag>, A, R> => {
  const all = typeof tags === "string" ? [tags] : tags
  return make((error) => all.some((tag) => Predicate.isTagged(error, tag)), answer)
}

/** Answers every error. */
export const always = <In, A, E, R>(
  answer: (error: NoInfer<In>) => Effect.Effect<A, E, R>
): Fallback<In, E, unknown, A, R> => make(() => true, answer)

/** The work's own answer, or an earlier one that stands in for it. */
export type Answer<A> =
  | { readonly _tag: "Fresh"; readonly value: A }
  | { readonly _tag: "Stale"; readonly value: A; readonly age: Duration.Duration }

/** The options of `lastGood`. */
export interface LastGoodOptions extends Schema.Codec.Encoded<typeof internal.options> {}

/** The memory of earlier answers. */
export interface LastGood<A> {
  /** Applies the memory of one key to work. The errors stay in the type, since there may be no earlier answer. */
  (key: string | number): <E, R>(work: Effect.Effect<A, E, R>) => Effect.Effect<Answer<A>, E, R>
  /** Drops the key's value, as after a write. Calls that are running now cannot bring it back. */
  readonly forget: (key: string | number) => Effect.Effect<void>
}

/**
 * Remembers the last good answer for each key, and serves it, marked as stale, when the work fails. An error that is an
 * answer, such as "forbidden", is passed on and ends the value. The `classify` of a dependency inside counts too. So
 * does any other error with the status 401, 403, 404 or 410, or whose tag, code or class says so, as
 * `ForbiddenError`, `ACCESS_DENIED` and `UserNotFound` do.
 *
 * @example
 * const lastGood = yield* Fallback.lastGood<Price>({ maxEntries: 10_000, maxAge: "10 minutes" })
 * const answer = yield* fetchPrice(id).pipe(Prices.protect, lastGood(id))
 */
export const lastGood = <A>(input: LastGoodOptions): Effect.Effect<LastGood<A>, never, Scope.Scope> =>
  Effect.gen(function*() {
    const options = yield* check("lastGood", internal.options, input)
    if (options.name !== undefined) yield* register(fallbacksKind, options.name, { count: 0 })
    const memory = new internal.LastGood(options)
    return Object.assign(
      (key: string | number) => <E, R>(work: Effect.Effect<A, E, R>) =>
        memory.run(key, work) as Effect.Effect<Answer<A>, E, R>,
      { forget: (key: string | number) => Effect.sync(() => memory.forget(key)) }
    )
  })
