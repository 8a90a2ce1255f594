import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"

/**
 * The value of an effect that never waits. Semaphore and Queue speak only in effects, while admission has to be one
 * step that no interruption can split. `Effect.runSync` would build a scheduler each time.
 */
export const runNow = <A>(effect: Effect.Effect<A>): A => (Effect.runFork(effect).pollUnsafe() as Exit.Success<A>).value
