import type { Effect, Stream } from "effect"

// Type tests are checked by the compiler, as part of `npm test`, and never run.

type HasAny<A extends ReadonlyArray<unknown>> = { [K in keyof A]: 0 extends 1 & A[K] ? true : never }[number]

/** `any` would pass for anything, so it passes for nothing. */
type Same<A extends ReadonlyArray<unknown>, B> = [A] extends [B]
  ? [B] extends [A] ? (true extends HasAny<A> ? false : true) : false
  : false

type Parts<T> = T extends Effect.Effect<infer A, infer E, infer R> ? [A, E, R] : never

/** `exactly<A, E, R>()(effect)` compiles only when all three match in both directions. */
export declare const exactly: <A, E = never, R = never>() => <T>(
  effect: T,
  ...mismatch: Same<Parts<T>, [A, E, R]> extends true ? [] : [got: Parts<T>]
) => void

type StreamParts<T> = T extends Stream.Stream<infer A, infer E, infer R> ? [A, E, R] : never

/** `exactly`, for a Stream. */
export declare const streams: <A, E = never, R = never>() => <T>(
  stream: T,
  ...mismatch: Same<StreamParts<T>, [A, E, R]> extends true ? [] : [got: StreamParts<T>]
) => void
