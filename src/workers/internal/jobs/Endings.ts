import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Exit from "effect/Exit"
import { setNewest } from "../../../internal/extension/calls.ts"

/** What the store is to do with a job that it has delivered. */
export type Settlement =
  | { readonly _tag: "Remove" }
  | { readonly _tag: "KeepAsFailed"; readonly cause: Cause.Cause<unknown> }
  /** The store counts the delivery. */
  | { readonly _tag: "Delay"; readonly cause: Cause.Cause<unknown>; readonly millis: number }
  /** It goes to the back of the queue, and the delivery is not counted. */
  | { readonly _tag: "Return" }

/** Called by a store that finds, as it settles a job, that the job had been taken from this process. */
export const OnClaimLost: Context.Reference<(() => void) | undefined> = Context.Reference(
  "effect-bulkhead/Jobs/OnClaimLost",
  { defaultValue: (): (() => void) | undefined => undefined }
)

/** Past this many endings that the store has missed, the oldest goes. */
const MAX_MISSED = 10_000

/** An id can be offered again, and the older an ending is, the likelier that it belongs to an earlier job. */
const KEEP_MILLIS = 3_600_000

/** One delivery to this process. */
export interface Handling {
  readonly number: number
  readonly ending: Deferred.Deferred<{ readonly settlement: Settlement; readonly at: number }>
}

/**
 * The deliveries whose ending the store has not recorded. A job whose lock has lapsed can come back to the process that
 * is running it or has run it, which must not take it for a job that lost its process.
 */
export class Endings {
  private readonly open = new Map<string, Handling>()
  private readonly missed = new Map<string, { readonly handling: Handling; readonly until: number }>()

  /** The delivery before this one. The count starts again for an id that is offered again. */
  before(key: string, number: number, now: number): Handling | undefined {
    const missed = this.missed.get(key)
    const handling = this.open.get(key) ?? (missed !== undefined && now < missed.until ? missed.handling : undefined)
    return handling !== undefined && handling.number < number ? handling : undefined
  }

  begin(key: string, number: number): Handling {
    const handling: Handling = { number, ending: Deferred.makeUnsafe() }
    this.missed.delete(key)
    this.open.set(key, handling)
    return handling
  }

  end(key: string, handling: Handling, wasMissed: boolean, now: number): void {
    // A delivery that was interrupted has no settlement, and the store reads that as a `Return`.
    Deferred.doneUnsafe(handling.ending, Exit.succeed({ settlement: { _tag: "Return" }, at: now }))
    if (this.open.get(key) !== handling) return
    this.open.delete(key)
    if (wasMissed) setNewest(this.missed, key, { handling, until: now + KEEP_MILLIS }, MAX_MISSED)
  }
}
