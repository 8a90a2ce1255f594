import type * as Cause from "effect/Cause"
import type * as Duration from "effect/Duration"

// The types that `Jobs` exports and its parts share.

/** One run of a job. */
export interface Attempt {
  readonly id: string
  /** From 1, this attempt included. */
  readonly attempts: number
}

/** Where a job stands. It is `Waiting` from `offer` until it runs, and again if it is put back or will be retried. */
export type State<A, E> =
  | { readonly _tag: "Waiting" }
  | { readonly _tag: "Running" }
  | { readonly _tag: "Succeeded"; readonly value: A }
  | { readonly _tag: "Failed"; readonly cause: Cause.Cause<E> }

/** What this process is running now, and how its attempts have ended. */
export interface Stats {
  readonly running: number
  readonly succeeded: number
  /** Failed, with attempts left. */
  readonly retried: number
  /** Failed for the last time. */
  readonly failed: number
  /** Interrupted by a drain, or refused or told to wait before it had had an effect. No attempt was spent. */
  readonly putBack: number
}

/** The options of `layerRedis`. */
export interface RedisOptions {
  /** What every key starts with. On a Cluster it is made a hash tag, unless it has one. Default: `"effectq:"`. */
  readonly prefix?: string | undefined
  /**
   * An offer fails when this many jobs of its queue are waiting. Default: 1,000,000.
   *
   * Processes that offer at the same moment can pass it by the offers that they have under way.
   */
  readonly maxBacklog?: number | undefined
  /**
   * How long a process may be silent before its jobs go to others. Default: 30 seconds.
   *
   * They come back within a sixth of this and 2 seconds more.
   */
  readonly lockExpiration?: Duration.Input | undefined
  /** How often an idle process looks for jobs that others have offered, or that have come due. Default: 1 second. */
  readonly pollInterval?: Duration.Input | undefined
  /** How long the id of a job that succeeded is remembered. Default: 30 days. */
  readonly timeToLive?: Duration.Input | undefined
  /** How long a failed job and its id are kept. Default: 30 days. */
  readonly failedTimeToLive?: Duration.Input | undefined
}
