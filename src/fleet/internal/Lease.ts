import * as Exit from "effect/Exit"
import { findPermit, type Permit } from "../../internal/extension/admission.ts"
import type { AnyFiber } from "../../internal/runtime/clock.ts"
import type { LeaseLostError } from "./LeaseLostError.ts"

/** One permit's part in its process's lease. */
export class Lease {
  /** How many reports had been made when the call arrived. The next report is the first to ask for it. */
  readonly arrivedAfter: number
  /** A call admitted under `localLimit` has none. */
  token: number | undefined = undefined
  isLost = false

  constructor(arrivedAfter: number) {
    this.arrivedAfter = arrivedAfter
  }
}

export const leaseOf = (permit: Permit): Lease => permit.note as Lease

/** The lease of the innermost fleet permit around the fiber. */
export const leaseAround = (fiber: AnyFiber): Lease | undefined =>
  findPermit(fiber, ({ note }) => note instanceof Lease)?.note as Lease | undefined

/** Stops the work under a permit, once. Returns whether there was any to stop. */
export const evict = (permit: Permit, error: LeaseLostError): boolean => {
  const { frame } = permit
  if (leaseOf(permit).isLost || frame?.isRunning !== true || frame.isInterrupted) return false
  leaseOf(permit).isLost = true
  frame.interrupt(Exit.fail(error))
  return true
}
