import * as Schema from "effect/Schema"
import * as F from "../options/fields.ts"

const queueSize: F.Field<number> = F.whole(0, 1_000_000)

export const queue = Schema.Struct({
  /** Up to 1,000,000. */
  size: queueSize,
  /** `"Infinity"` blocks until there is room. */
  maxWait: F.anyDuration
})

/** The options of everything that has permits. */
export const gateFields = {
  /** Without one, a call that finds no free permit is refused at once. */
  queue: Schema.optional(queue),
  /** How long closing waits for running work. Default: 5 seconds, or zero under TestClock. */
  drain: Schema.optional(F.anyDuration),
  /** When work that has outlived its caller counts as stuck. Default: 60 seconds. */
  stuckAfter: Schema.optional(F.positiveDuration)
}

export const partition = Schema.Struct({
  /** Permits that nobody else can take, even while they are idle. Default: 0. */
  reserved: Schema.optional(F.whole(0)),
  /** The most that it may hold, reserved and borrowed. Default: no cap of its own. */
  max: Schema.optional(F.whole(1)),
  /** The most places that it may take in the queue. Default: any that other partitions do not need. */
  queue: Schema.optional(queueSize)
}).check(
  F.rule(({ max = Infinity, reserved = 0 }) => reserved > max ? ["reserved", `at most max (${max})`] : undefined)
)

/** The options that divide one limit. */
export const sharingFields = {
  partitions: Schema.optional(Schema.Record(Schema.String, partition)),
  /** Caps on each key's permits and waiters. `queue` defaults to the key's `limit`. */
  perKey: Schema.optional(Schema.Struct({ limit: F.whole(1), queue: Schema.optional(queueSize) }))
}
