/**
 * Changes running dependencies by name, as an operator would. Its values lie over those of every other source. With
 * `FleetControl.layer` they reach every process.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import { ChangeError } from "./internal/config/live/ChangeError.ts"
import * as control from "./internal/config/live/control.ts"

/** A change of options was not made, and the old values hold. */
export { ChangeError }

/** A value as code or configuration would give it, such as `12`, `"1.5s"` or `"25%"`. */
export type Value = string | boolean | Exclude<Duration.Input, string>

/** Any options that configuration can set, nested as in a dependency's code. */
export interface Changes {
  readonly [option: string]: Value | Changes | undefined
}

/** The options of `set`. */
export interface SetOptions {
  /** After this, the options go back to what lies beneath. Default: never. */
  readonly expiresIn?: Duration.Input | undefined
}

/**
 * Sets options, all or none. Each replaces what an earlier `set` gave that option, and other options stay as they are.
 *
 * The name is that of a dependency, of a policy that stands by itself, or of a balancer's member, such as `"search/a"`.
 * Each change is logged with its old value, new value and source.
 *
 * @example
 * yield* Control.set("delivery", { breaker: { forcedOpen: true } }, { expiresIn: "1 hour" })
 */
export const set: (name: string, changes: Changes, options?: SetOptions) => Effect.Effect<void, ChangeError> =
  control.set

/** Takes back all that `set` has given this name. */
export const clear: (name: string) => Effect.Effect<void, ChangeError> = control.clear

/** Closes the breaker's circuits and empties their windows. It takes back a `forcedOpen` that `set` gave. */
export const resetBreaker: (name: string) => Effect.Effect<void, ChangeError> = control.resetBreaker
