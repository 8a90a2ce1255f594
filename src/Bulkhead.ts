/**
 * Limits how much work runs at once. A permit is held until the work really ends, whenever its caller left.
 *
 * @module
 */
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as errors from "./internal/admission/BulkheadError.ts"
import type { partition, queue } from "./internal/admission/options.ts"
import type { BulkheadStats } from "./internal/admission/telemetry.ts"
import { Classifier } from "./internal/compartment/Classifier.ts"
import { makeChecked } from "./internal/compartment/make.ts"
import { standAlone } from "./internal/config/live/standAlone.ts"
import { bulkheadDefinition, makeBulkhead } from "./internal/policies/bulkhead/make.ts"
import * as schemas from "./internal/policies/bulkhead/options.ts"
import type * as Limit from "./Limit.ts"
import type { Policy } from "./Policy.ts"

/** The bulkhead `Name` never started the call. `reason._tag` says why. */
export interface BulkheadError<out Name extends string = string> extends errors.BulkheadError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const BulkheadError: typeof errors.BulkheadError = errors.BulkheadError

/** The error of any compartment, as `new` and the Schema give it. */
export type { BulkheadError as AnyBulkheadError } from "./internal/admission/BulkheadError.ts"

/** Why a bulkhead refused a call. */
export type Reason = errors.Reason

/** What a bulkhead holds now, and its totals since it was made. */
export interface Stats extends Schema.Schema.Type<typeof BulkheadStats> {}

/** A bounded wait for callers that find no room. */
export interface QueueOptions extends Schema.Codec.Encoded<typeof queue> {}

/** One partition's share of the limit. */
export interface PartitionOptions extends Schema.Codec.Encoded<typeof partition> {}

/** The options of a bulkhead, but for its name. */
export interface Settings<Partition extends string = string>
  extends Omit<typeof schemas.settings.Encoded, "limit" | "partitions">
{
  /** How many permits there are. */
  readonly limit: number | Limit.Limit
  readonly partitions?: { readonly [P in Partition]: PartitionOptions } | undefined
}

/** The options of `make`. */
export interface Options<Name extends string = string, Partition extends string = string> extends Settings<Partition> {
  readonly name: Name
  /** Shown in the status: who owns it, and why this limit. */
  readonly description?: string | undefined
}

/** What one call asks for. What it leaves out comes from `Execution.with`. */
export interface CallOptions<Partition extends string = string> {
  readonly partition?: Partition | undefined
  /** A tenant or host. Waiting keys take turns. */
  readonly key?: string | number | undefined
  /** Permits to take. Default: 1. */
  readonly weight?: number | undefined
  /** Higher goes first, and takes the place of the newest lower one in a full queue. Default: `"normal"`. */
  readonly priority?: "high" | "normal" | "low" | undefined
}

/** The three ways to hold a permit: apply it to an effect, or use `scoped` or `stream`. */
export interface Entrance<Name extends string = string> extends Policy<BulkheadError<Name>> {
  /** Takes a permit until the Scope closes. */
  readonly scoped: Effect.Effect<void, BulkheadError<Name>, Scope.Scope>
}

/** A policy that admits work up to a limit. */
export interface Bulkhead<Name extends string = string, Partition extends string = never> extends Entrance<Name> {
  /** The same bulkhead, entered with a partition, key, weight or priority. */
  readonly with: (options: CallOptions<Partition>) => Entrance<Name>
  readonly stats: Effect.Effect<Stats>
  /** Never blocks or interrupts. 0 pauses admission. A number also ends adaptation, and a `Limit` starts it. */
  readonly resize: (limit: number | Limit.Limit) => Effect.Effect<void>
  /** Closes for good: refuses new and queued calls, gives running work `drain` to end, then interrupts it. */
  readonly drain: Effect.Effect<void>
}

/**
 * Makes a bulkhead that drains when the Scope closes.
 *
 * @example
 * const bulkhead = yield* Bulkhead.make({ name: "db", limit: 8, queue: { size: 16, maxWait: "100 millis" } })
 * const rows = yield* bulkhead(query)
 */
export const make: <const Name extends string, const Partition extends string = never>(
  options: Options<Name, Partition>
) => Effect.Effect<Bulkhead<Name, Partition>, never, Scope.Scope> = (input) =>
  makeChecked(
    "bulkhead",
    schemas.options,
    input,
    standAlone(bulkheadDefinition, (options, reporter) => makeBulkhead(options, reporter, Classifier.builtIn))
  )
