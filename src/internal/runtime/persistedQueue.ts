import * as Cause from "effect/Cause"

// What this package assumes about Effect's `PersistedQueue` beyond its documentation.

/**
 * The failure that makes a store keep a job as failed. Effect exports `isDeadLetterCause`, but no constructor. The mark
 * comes second, as `take` would otherwise go on to claim another job.
 */
export const deadLetter = (cause: Cause.Cause<unknown>): Cause.Cause<unknown> =>
  Cause.combine(Cause.fail(cause), Cause.fail({ _tag: "~effect/persistence/PersistedQueue/DeadLetter", cause }))

/**
 * A name that opens the same queue again. The Redis store tells queues apart by equality of their names, but turns a
 * name into keys by printing it. Aliases with different indexes are equal neither to the name nor to one another.
 */
export const aliasOf = (name: string, index: number): string =>
  ({ name, index, toString: () => name }) as unknown as string
