/**
 * Refuses calls when they arrive faster than the event loop can run them: low priority first, and within a priority the
 * heaviest key first. It has no numbers to choose.
 *
 * @module
 */
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { makeChecked } from "./internal/compartment/make.ts"
import { makeShedder, options, type ShedStats } from "./internal/policies/shed/make.ts"
import * as errors from "./internal/policies/shed/OverloadError.ts"
import type { Policy } from "./Policy.ts"

/** The load shedder `Name` never started the call. */
export interface OverloadError<out Name extends string = string> extends errors.OverloadError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const OverloadError: typeof errors.OverloadError = errors.OverloadError

/** The error of any compartment, as `new` and the Schema give it. */
export type { OverloadError as AnyOverloadError } from "./internal/policies/shed/OverloadError.ts"

/** The state of the event loop now, and totals since the shedder was made. */
export interface Stats extends Schema.Schema.Type<typeof ShedStats> {}

/** A dependency's `shed`, which is always `{}`. */
export type Settings = Readonly<Record<string, never>>

/** The options of `make`. */
export interface Options<Name extends string = string> {
  readonly name: Name
}

/** A policy that starts work when the event loop has time for it. `Execution.with` gives a call its priority and key. */
export interface LoadShedder<Name extends string = string> extends Policy<OverloadError<Name>> {
  readonly stats: Effect.Effect<Stats>
}

/**
 * Makes a load shedder. All those of a process share one queue, as they share one event loop.
 *
 * Calls wait in that queue, and start a few at a time. Overload is a queue that keeps growing, for about a sixth of a
 * second, or that stands for a second. At most 10,000 calls wait. Calls with no key count as one key, and up to 1,024
 * keys are counted for each priority. The retries of an admitted call, and the calls that it makes through any shedder,
 * are never shed.
 *
 * A refusal's reason is `Overloaded`, with the `priority`, `DeadlinePassed` or `Closed`.
 *
 * @example
 * const shedder = yield* LoadShedder.make({ name: "api" })
 * handler.pipe(shedder, Execution.with({ key: tenant, priority: "low" }))
 */
export const make: <const Name extends string>(
  options: Options<Name>
) => Effect.Effect<LoadShedder<Name>, never, Scope.Scope> = (input) =>
  makeChecked("load shedder", options, input, (_, reporter) => makeShedder(reporter))
