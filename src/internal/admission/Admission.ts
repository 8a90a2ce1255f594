import type { Permit } from "./Permit.ts"

/**
 * Decides who is admitted next. It takes a permit out of its own lines, and then calls `gate.grant` or `gate.refuse`.
 * Neither runs any user code, so an admission is never re-entered. One that decides later, outside a call from the gate,
 * calls `gate.wake` afterwards.
 */
export interface Admission {
  readonly queued: number
  /** Reserved permits that their partitions are not using. */
  readonly idleReserved?: number
  /** Permits of the same limit that other processes hold. */
  readonly heldElsewhere?: number
  /** Grants or refuses a newcomer, or keeps it as a waiter. */
  arrive(permit: Permit): void
  /** Forgets a waiter. */
  leave(permit: Permit): void
  /** A granted permit has come back. */
  release?(permit: Permit): void
  /** Grants what can be granted now. */
  advance(): void
  /** Any one waiter, and an old one if it can choose. */
  anyWaiter(): Permit | undefined
  /** How many grants a waiter has to wait for at the least, its own included. Default: as many as are queued. */
  placeOf?(permit: Permit): number
  /** Whether `permit` could be granted if only `holders` kept their permits. Default: they are fewer than the limit. */
  fitsBeside?(permit: Permit, holders: ReadonlyArray<Permit>): boolean
}
