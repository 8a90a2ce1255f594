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

/**
 * Why a bulkhead refused a call:
 *
 * - `Full`: no permit is free, and the queue is full or absent.
 * - `WaitTimeout`: the call waited for `maxWait`.
 * - `Closed`: the bulkhead was drained, or its Scope has closed.
 * - `Deadlock`: every permit that the call could get is held by a call that waits for it. It is refused at once if the
 *   holder is its own fiber or a Stream that it reads, and otherwise when the cycle has lasted a second. A call is
 *   taken to wait for every fiber that it forks outside `Work.detach`.
 * - `DeadlinePassed`: an enclosing deadline has passed.
 * - `Backlog`: in a dependency with `shed`, the queue has stayed long without shrinking, for about a second and 60
 *   calls, and is cut to about one call's duration. Low priority and the fullest key are refused first.
 * - `DeadlineTooNear`: in such a dependency, the deadline cannot cover the expected wait and work.
 * - `PartitionFull`: the partition is at its `max` or its `queue`, or only others' reservations are free.
 * - `KeyFull`: the key is at its `perKey.limit` or its `perKey.queue`. The error's message has the key.
 * - `TooHeavy`: the call would not fit even in an empty bulkhead.
 * - `Displaced`: another call took its place in a full queue. A call displaces the newest waiter of the lowest priority
 *   below its own or, failing that, of a partition or key that has more waiting than its own.
 * - `StoreDown` and `Recovering`: a fleet's store cannot be reached, or has just started or lost data.
 */
export type Reason = errors.Reason

/** What a bulkhead holds now, and its totals since it was made. */
export interface Stats extends Schema.Schema.Type<typeof BulkheadStats> {}

/** A bounded wait for callers that find no room. A waiter that is interrupted or times out frees its place at once. */
export interface QueueOptions extends Schema.Codec.Encoded<typeof queue> {}

/** One partition's share of the limit. */
export interface PartitionOptions extends Schema.Codec.Encoded<typeof partition> {}

/** The options of a bulkhead, but for its name. */
export interface Settings<Partition extends string = string>
  extends Omit<typeof schemas.settings.Encoded, "limit" | "partitions">
{
  /** How many permits there are. */
  readonly limit: number | Limit.Limit
  /**
   * Reservations cannot add up to more than the limit. If the limit later falls below their sum, they shrink in
   * proportion, rounded down: 10 and 5 under a limit of 6 become 4 and 2. Even a reserved call then waits until running
   * work is under the new limit. An adaptive limit stays above their sum.
   */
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
  /**
   * A tenant or host. Waiting keys take turns, and calls with no key count as one more key, with no cap. A key has
   * state only while it has calls active or queued.
   */
  readonly key?: string | number | undefined
  /**
   * Permits to take, which count towards every cap. When the call is next and does not fit, later calls do not take the
   * permits that it is waiting for. Default: 1.
   */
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
  /**
   * Closes for good: refuses new and queued calls, gives running work `drain` to end, then interrupts it. That includes
   * its callers, a fiber inside `scoped`, and the reader of a `stream` at its next pull. It returns on time even if the
   * work does not end. The default of 5 seconds, after the 20 of Effect's HTTP server, fits a 30-second shutdown. Under
   * TestClock it is zero, so that a test that ends with blocked calls does not hang.
   */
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
