/**
 * Limits how much work runs at once. A permit is held until the work really ends, whenever its caller left.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import * as errors from "./internal/admission/BulkheadError.ts"
import { entrance } from "./internal/admission/entrance.ts"
import { Fifo } from "./internal/admission/Fifo.ts"
import { Gate } from "./internal/admission/Gate.ts"
import { openGate } from "./internal/admission/open.ts"
import { PLAIN } from "./internal/admission/Permit.ts"
import { toClaim } from "./internal/admission/sharing/claim.ts"
import { Shared } from "./internal/admission/sharing/Shared.ts"
import { gateKind, statsOf } from "./internal/admission/telemetry.ts"
import { makeReporter } from "./internal/compartment/Reporter.ts"
import type { BulkheadStats } from "./internal/compartment/snapshot.ts"
import { check } from "./internal/options/check.ts"
import * as schemas from "./internal/options/policies.ts"
import { IsFailure, startLimit } from "./internal/policies/bulkhead/bounded.ts"
import { clockOf } from "./internal/runtime/clock.ts"
import * as Limit from "./Limit.ts"
import type { Policy } from "./Policy.ts"

/** The bulkhead `Name` never started the call. `reason._tag` says why. */
export interface BulkheadError<out Name extends string = string> extends errors.BulkheadError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const BulkheadError: typeof errors.BulkheadError = errors.BulkheadError

/** Why a bulkhead refused a call. */
export type Reason = errors.Reason

/** What a bulkhead holds now, and its totals since it was made. */
export type Stats = typeof BulkheadStats.Type

/** A bounded wait for callers that find no room. */
export interface QueueOptions {
  /** Up to 1,000,000. */
  readonly size: number
  /** `"Infinity"` blocks until there is room. */
  readonly maxWait: Duration.Input
}

/** One partition's share of the limit. */
export interface PartitionOptions {
  /** Permits that nobody else can take, even while they are idle. Default: 0. */
  readonly reserved?: number | undefined
  /** The most that it may hold, reserved and borrowed. Default: no cap of its own. */
  readonly max?: number | undefined
  /** The most places that it may take in the queue. Default: no cap of its own. */
  readonly queue?: number | undefined
}

/** The options of a bulkhead, but for its name. */
export interface Settings<Partition extends string = string> {
  /** How many permits there are. */
  readonly limit: number | Limit.Limit
  /** Without one, a call that finds no free permit is refused at once. */
  readonly queue?: QueueOptions | undefined
  /** How long closing waits for running work. Default: 5 seconds, or zero under TestClock. */
  readonly drain?: Duration.Input | undefined
  /** When abandoned work counts as stuck. Default: 60 seconds. */
  readonly stuckAfter?: Duration.Input | undefined
  readonly partitions?: { readonly [P in Partition]: PartitionOptions } | undefined
  /** Caps on each key's permits and waiters. `queue` defaults to the key's `limit`. */
  readonly perKey?: { readonly limit: number; readonly queue?: number | undefined } | undefined
}

/** The options of `make`. */
export interface Options<Name extends string = string, Partition extends string = string> extends Settings<Partition> {
  readonly name: Name
  /** Shown in the status: who owns it, and why this limit. */
  readonly description?: string | undefined
}

/** What one call asks for. */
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
  /** Takes a permit for the life of a Stream. */
  readonly stream: <A, E, R>(stream: Stream.Stream<A, E, R>) => Stream.Stream<A, E | BulkheadError<Name>, R>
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

const kind = gateKind("process")

/**
 * Makes a bulkhead that drains when the Scope closes.
 *
 * @example
 * const bulkhead = yield* Bulkhead.make({ name: "db", limit: 8, queue: { size: 16, maxWait: "100 millis" } })
 * const rows = yield* bulkhead(query)
 */
export const make: <const Name extends string, const Partition extends string = never>(
  options: Options<Name, Partition>
) => Effect.Effect<Bulkhead<Name, Partition>, never, Scope.Scope> = Effect.fnUntraced(
  function*<Name extends string, Partition extends string>(input: Options<Name, Partition>) {
    const options = yield* check("bulkhead", schemas.namedBulkhead, input)
    const { name } = options
    const reporter = yield* makeReporter(name)
    const reserved = schemas.reservedBy(options.partitions)
    const isFailure = yield* IsFailure
    const start = (limit: typeof options.limit) =>
      typeof limit === "number"
        ? { initial: limit, algorithm: undefined }
        : startLimit(
          { ...limit, algorithm: limit.algorithm ?? Limit.adaptive(limit).algorithm },
          reserved,
          reporter,
          isFailure
        )
    const { algorithm, initial } = start(options.limit)
    const shares = options.partitions !== undefined || options.perKey !== undefined
    const gate = new Gate(
      { ...options, limit: initial },
      reporter,
      (gate) => shares ? new Shared(gate, options) : new Fifo(gate)
    )
    gate.algorithm = algorithm
    const partitions = Object.keys(options.partitions ?? {})

    return Object.assign(entrance<Name>(gate, PLAIN), {
      with: (call: CallOptions<Partition>) => {
        // A bulkhead pays for sharing only from the first time that it is asked to share.
        if (gate.admission instanceof Fifo) gate.admission = new Shared(gate, options, gate.admission)
        return entrance<Name>(gate, toClaim(name, partitions, call))
      },
      stats: Effect.sync(() => statsOf(gate)),
      resize: Effect.fnUntraced(function*(limit: number | Limit.Limit) {
        // A number may squeeze the reservations. A Limit stays above them, so with too low a `max` it could never move.
        const change = typeof limit === "number" ? { limit } : { limit, partitions: options.partitions }
        const { algorithm, initial: to } = start((yield* check("bulkhead", schemas.bulkhead, change, name)).limit)
        const from = gate.capacity.limit
        yield* Effect.withFiber((fiber) => {
          reporter.log(Effect.logInfo(`Bulkhead ${JSON.stringify(name)} resized from ${from} to ${to}`))
          reporter.emit({ _tag: "Resized", compartment: name, from, to })
          gate.algorithm = algorithm
          gate.resize(to, clockOf(fiber))
          return Effect.void
        })
      }),
      drain: yield* openGate(gate, kind, options)
    })
  }
)
