import * as Schema from "effect/Schema"
import { reasonTags } from "../admission/BulkheadError.ts"

export const BulkheadStats = Schema.Struct({
  limit: Schema.Int,
  /** Permits held, abandoned work included. */
  active: Schema.Int,
  queued: Schema.Int,
  /** The part of `active` whose work was interrupted and has not ended. */
  abandoned: Schema.Int,
  /** The part of `abandoned` older than `stuckAfter`. */
  stuck: Schema.Int,
  /** Keys with calls active or queued. */
  keys: Schema.Int,
  partitions: Schema.Record(
    Schema.String,
    Schema.Struct({ reserved: Schema.Int, active: Schema.Int, queued: Schema.Int })
  ),
  /** Calls started. Each ends in one of the next five totals. */
  admitted: Schema.Int,
  succeeded: Schema.Int,
  failed: Schema.Int,
  timedOut: Schema.Int,
  interrupted: Schema.Int,
  /** Admitted here, then refused by a policy inside. */
  refusedInside: Schema.Int,
  /** Calls never started: the sum of `rejections`. */
  rejected: Schema.Int,
  rejections: Schema.Record(Schema.Literals(reasonTags), Schema.Int)
})

export const BreakerStats = Schema.Struct({
  state: Schema.Literals(["Closed", "Open", "HalfOpen", "ForcedOpen"]),
  /** Calls in the window or, while half-open, probes that have reported. */
  calls: Schema.Int,
  failures: Schema.Int,
  slowCalls: Schema.Int,
  failureRate: Schema.Finite,
  slowCallRate: Schema.Finite,
  /** Totals since the breaker was made. */
  rejected: Schema.Int,
  opened: Schema.Int
})

export const RateLimitStats = Schema.Struct({
  limit: Schema.Int,
  windowMillis: Schema.Finite,
  queued: Schema.Int,
  admitted: Schema.Int,
  rejected: Schema.Int
})

export const Compartment = Schema.Struct({
  name: Schema.String,
  description: Schema.optionalKey(Schema.String),
  /** Whether the limit counts this process's calls or the whole fleet's. */
  scope: Schema.Literals(["process", "fleet"]),
  health: Schema.Literals(["healthy", "degraded"]),
  /** Why it is degraded, in words. */
  problems: Schema.Array(Schema.String),
  bulkhead: Schema.optionalKey(BulkheadStats),
  breaker: Schema.optionalKey(BreakerStats),
  rateLimit: Schema.optionalKey(RateLimitStats),
  hedge: Schema.optionalKey(Schema.Struct({ sent: Schema.Int, won: Schema.Int }))
})

/** What one policy adds to its compartment. */
export type Part = Partial<Omit<typeof Compartment.Type, "name" | "health">>
