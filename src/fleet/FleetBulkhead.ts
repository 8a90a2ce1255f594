/**
 * One limit for many processes. A fleet permit is a bulkhead's permit, backed by a lease in a `FleetStore`.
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

/** Refuse with `StoreDown`, or admit up to `localLimit` calls in each process and never interrupt one. */
export type WhenStoreDown = "reject" | { readonly localLimit: number }

/** The options of `make`. */
export interface Options<Name extends string = string, Down extends WhenStoreDown = WhenStoreDown>
  extends Pick<Bulkhead.Options, "description" | "queue" | "drain" | "stuckAfter">
{
  /** Fleet bulkheads with one name and one store share their permits. */
  readonly name: Name
  /** For the whole fleet, up to 100,000. The lowest of any live process holds. */
  readonly limit: number
  /** How long a silent process keeps its permits, from 100 milliseconds to an hour. Default: 10 seconds. */
  readonly lease?: Duration.Input | undefined
  /** Default: `"reject"`. */
  readonly whenStoreDown?: Down | undefined
  /** Lets other processes have the permits of stuck work, which can take the fleet past its limit. Default: `false`. */
  readonly giveUpStuck?: boolean | undefined
}

/** This process's part, as for a bulkhead, with the limit that is in force. */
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

/** A policy that admits work up to a limit on the whole fleet. */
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
 */
export const fencingToken: Effect.Effect<Option.Option<number>> = Effect.withFiberSucceed((fiber) =>
  Option.fromUndefinedOr(leaseAround(fiber)?.token)
)

/**
 * Joins the fleet, and drains and leaves it when the Scope closes. It succeeds even if the store is down.
 *
 * @example
 * const fleet = yield* FleetBulkhead.make({ name: "payments", limit: 20, queue: { size: 50, maxWait: "1 second" } })
 * const receipt = yield* fleet(charge)
 */
export const make: <const Name extends string, Down extends WhenStoreDown = "reject">(
  options: Options<Name, Down>
) => Effect.Effect<FleetBulkhead<Name, NoInfer<Down>>, never, Scope.Scope | FleetStore> = (options) =>
  makeFleet(options, FleetStore) as never
