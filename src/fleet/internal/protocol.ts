import type * as Effect from "effect/Effect"
import type { ControlStore } from "./control/stores.ts"

// An instance is one fleet bulkhead in one process. It reports its totals to the store, never "one more" or "one
// fewer", so a report that is lost, late or repeated is put right by the next. Times are in milliseconds on the store's
// clock: an instance only hands them back.

/** How long a silent instance keeps its place in line, and the permits set aside for it. */
export const PLACE_MILLIS = 1000

/** One report acquires, releases and renews, for any number of calls. */
export interface Report {
  readonly name: string
  readonly instance: string
  /** Rises with each report, so that the store can ignore one that was overtaken. */
  readonly sequence: number
  readonly limit: number
  readonly lease: number
  readonly held: number
  /** Permits that it would take now. */
  readonly ask: number
  /** For how many of those it will wait in line. */
  readonly patience: number
  /** It is closed and holds nothing. */
  readonly leaving: boolean
  /** From the last answer that it got. The store tells by this whether it has lost data. */
  readonly last: Receipt
  /** Since it sent that report, on its own monotonic clock. The store tells by this whether its clock has jumped. */
  readonly sinceLast: number
}

export interface Receipt {
  /** Of the report that was answered, or 0 before the first. */
  readonly sequence: number
  /** When the lease ends. `Infinity` means that it needs no renewal. */
  readonly expiresAt: number
  /** The highest fencing token given out. The permits granted by this answer have the last ones up to it. */
  readonly token: number
  /** The longest lease of any live instance. */
  readonly longestLease: number
}

export interface Answer extends Receipt {
  readonly granted: number
  /** The lowest of any live instance. */
  readonly limit: number
  /** Permits held or set aside, in the whole fleet. */
  readonly active: number
  readonly instances: number
  /** For how much longer, at most, the store grants nothing. */
  readonly recovering: number
}

export interface Store {
  /** Atomic. It fails with words for an operator, and has no time limit of its own. */
  readonly exchange: (report: Report) => Effect.Effect<Answer, string>
  /**
   * Calls `wake` when permits are set aside for the instance. A call can be missed. Listening also shows that the
   * instance is alive to a store that has lost its data.
   */
  readonly listen: (name: string, instance: string, wake: () => void) => Effect.Effect<never>
  readonly controls: ControlStore
}
