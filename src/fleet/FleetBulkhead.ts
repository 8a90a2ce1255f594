/**
 * One limit for many processes. A fleet permit is a bulkhead's permit, backed by a lease in a `FleetStore`.
 *
 * With `whenStoreDown: "reject"`, no more than `limit` permits are held at once. Leases run on Redis's clock and
 * processes measure only intervals, so their wall clocks can differ by any amount. The promise has these bounds:
 *
 * - A killed process's permits come back within a lease, but the provider may still be working on its requests.
 * - A process that is cut off from Redis interrupts its calls with a fifth of the lease left. Work that ignores the
 *   interruption counts again once Redis is reached. Until then, other processes can have its permits.
 * - A process that is paused past its lease, by a blocked event loop or a suspended VM, loses its permits. It
 *   interrupts its calls when it runs again. Only a fencing token keeps out the work that it does first.
 * - After a flush or an eviction, a new process can miss the loss if it reports before any older one, and none of those
 *   is subscribed.
 * - In a failover, the limit can be passed while two primaries take writes, or until a process that the replica never
 *   heard of reports.
 * - When Redis's clock jumps forward, the first process to report moves the leases with it. A process that starts at
 *   that moment cannot see the jump.
 *
 * @module
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type * as Bulkhead from "../Bulkhead.ts"
import type { Policy } from "../Policy.ts"
import { FleetStore } from "./FleetStore.ts"
import { leaseAround } from "./internal/Lease.ts"
import * as errors from "./internal/LeaseLostError.ts"
import { makeFleet } from "./internal/make.ts"

/**
 * The call was interrupted because its lease could not be renewed. It is not a rejection: the work had started. Like a
 * timeout it is retried only when `idempotent`. No breaker counts it.
 */
export interface LeaseLostError<out Name extends string = string> extends errors.LeaseLostError {
  readonly compartment: Name
}

/** The class and Schema of the error. */
export const LeaseLostError: typeof errors.LeaseLostError = errors.LeaseLostError

/** The error of any compartment, as `new` and the Schema give it. */
export type { LeaseLostError as AnyLeaseLostError } from "./internal/LeaseLostError.ts"

/**
 * Refuse with `StoreDown`, or admit up to `localLimit` calls in each process and never interrupt one.
 *
 * `localLimit` counts running calls too, and also applies while the store is recovering. Calls admitted under it are
 * registered when the store is back. Each process that is cut off can add `localLimit`, or what it already held, to
 * what the others hold.
 */
export type WhenStoreDown = "reject" | { readonly localLimit: number }

/** The options of `make`. */
export interface Options<Name extends string = string, Down extends WhenStoreDown = WhenStoreDown>
  extends Pick<Bulkhead.Options, "description" | "queue" | "drain" | "stuckAfter">
{
  /** Fleet bulkheads with one name and one store share their permits. */
  readonly name: Name
  /**
   * For the whole fleet, up to 100,000. The lowest of any live process holds.
   *
   * A lower limit holds from when its process joins, and interrupts nothing. When that process leaves, the others
   * notice by their next renewal.
   */
  readonly limit: number
  /**
   * How long a silent process keeps its permits, from 100 milliseconds to an hour. Default: 10 seconds.
   *
   * Choose it well above your longest event-loop pause. Work can run for longer, as the lease is renewed a quarter of
   * its length after the last report. Work is interrupted at 80% of the lease after the last answered report was sent.
   * Each call to Redis may take a second, or half the lease if that is less.
   */
  readonly lease?: Duration.Input | undefined
  /** Default: `"reject"`. */
  readonly whenStoreDown?: Down | undefined
  /** Lets other processes have the permits of stuck work, which can take the fleet past its limit. Default: `false`. */
  readonly giveUpStuck?: boolean | undefined
}

/**
 * This process's part, as for a bulkhead, with the limit that is in force.
 *
 * The limit in force is the fleet's lowest, or `localLimit` during an outage or recovery. The status is degraded while
 * the store is down or recovering. An outage, its end, a recovery and a lost lease are each logged once.
 */
export interface Stats extends Bulkhead.Stats {
  readonly store: "up" | "down" | "recovering"
  /** As of the store's last answer. */
  readonly fleet: { readonly active: number; readonly processes: number }
  /** Calls interrupted because the lease could not be renewed. */
  readonly leasesLost: number
}

/** What a fleet bulkhead can raise. With a `localLimit`, no lease is ever lost. */
export type Errors<Name extends string, Down extends WhenStoreDown = "reject"> =
  | Bulkhead.BulkheadError<Name>
  | ("reject" extends Down ? LeaseLostError<Name> : never)

/**
 * A policy that admits work up to a limit on the whole fleet.
 *
 * A Stream whose lease is lost fails at its current or next pull.
 */
export interface FleetBulkhead<Name extends string = string, Down extends WhenStoreDown = "reject">
  extends Policy<Errors<Name, Down>>
{
  /** Takes a permit until the Scope closes. A lost lease interrupts the fiber, since there is no call to fail. */
  readonly scoped: Bulkhead.Entrance<Name>["scoped"]
  readonly stats: Effect.Effect<Stats>
  /** Closes for good in this process, as a bulkhead does, and tells the store. */
  readonly drain: Effect.Effect<void>
}

/**
 * The token of the innermost fleet permit. Each permit of one name has a higher token than those granted before it.
 * There is none outside a fleet permit, or for a call admitted under `localLimit`.
 *
 * A resource that remembers the highest token can refuse a holder that was paused and lost its lease. That suits a
 * limit of 1: with more, several tokens are valid at once.
 *
 * A token is never below Redis's clock in microseconds, nor below one that the asking process has seen. So tokens keep
 * rising across a restart or failover, unless the data is lost and the clock goes back as well.
 */
export const fencingToken: Effect.Effect<Option.Option<number>> = Effect.withFiberSucceed((fiber) =>
  Option.fromUndefinedOr(leaseAround(fiber)?.token)
)

/**
 * Joins the fleet, and drains and leaves it when the Scope closes. It succeeds even if the store is down.
 *
 * Within a process, calls start in order. Processes with waiters get one permit each in rotation, however long their
 * queues. A release wakes the next process through pub/sub, and waiters also ask every 250 ms. `queue.maxWait` includes
 * the round trip to Redis. A deadlock that spans processes ends at `maxWait`.
 *
 * A process with no queue cannot wait in line. Once it has been refused twice while others were served, and holds
 * nothing, each further refusal has the next free permit kept for it for up to a second. A process that calls less
 * often than that needs a queue to be sure of a permit.
 *
 * A free permit costs at most one round trip to take and one to give back. The caller does not wait for the second, so
 * another process that asks in that instant can still be refused. A call that queues takes one more. The script's time
 * grows with the number of processes, and not of permits. Each fleet bulkhead opens one more connection, to subscribe.
 *
 * @example
 * const fleet = yield* FleetBulkhead.make({ name: "payments", limit: 20, queue: { size: 50, maxWait: "1 second" } })
 * const receipt = yield* fleet(charge)
 */
export const make: <const Name extends string, Down extends WhenStoreDown = "reject">(
  options: Options<Name, Down>
) => Effect.Effect<FleetBulkhead<Name, NoInfer<Down>>, never, Scope.Scope | FleetStore> = (options) =>
  makeFleet(options, FleetStore) as never
