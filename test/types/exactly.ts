import type { Effect } from "effect"

// Type tests are checked by the compiler, as part of `npm test`, and never run.

export type Same<A, B> = [A] extends [B] ? [B] extends [A] ? (0 extends 1 & A ? false : true) : false : false

type Parts<T> = T extends Effect.Effect<infer A, infer E, infer R> ? [A, E, R] : never

/** `exactly<A, E, R>()(effect)` compiles only when all three match in both directions. */
export declare const exactly: <A, E = never, R = never>() => <T>(
  effect: T,
  ...mismatch: Same<Parts<T>, [A, E, R]> extends true ? [] : [got: Parts<T>]
) => void
