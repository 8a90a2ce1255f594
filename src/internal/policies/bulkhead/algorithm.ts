// What a limit's algorithm is given and returns. `Limit` exports these types.

/** One call that ran. Calls that their callers cancelled, and time spent waiting for admission, are left out. */
export interface Sample {
  /** Monotonic milliseconds, when the call ended or timed out. */
  readonly now: number
  /** The same moment in milliseconds since 1970, on which separate processes agree. */
  readonly wallClock: number
  /** Milliseconds that the call ran for. */
  readonly latency: number
  /** Milliseconds more that it held its permit while it waited for a rate limit or another bulkhead inside. */
  readonly waited: number
  /** In a Dependency, an error that its `isFailure` rejects is an answer, and so a success. */
  readonly outcome: "succeeded" | "failed" | "timedOut"
  /** Permits that the call took. */
  readonly weight: number
  /** Permits held when the call started, its own included. */
  readonly inFlight: number
  /** Permits that partitions have reserved and are not using, so that nobody else can. */
  readonly idleReserved: number
  /** The limit in force, without what a heavy call has borrowed. */
  readonly limit: number
}

/**
 * Takes each sample and returns the next limit, which is then rounded and kept within the bounds. It never waits. `NaN`
 * or a throw leaves the limit where it is.
 */
export type Algorithm = (sample: Sample) => number

/** The range that a limit moves in, and where it starts. */
export interface Bounds {
  readonly min: number
  readonly max: number
  readonly initial: number
}

/** The range that a limit may move in. */
export interface Options {
  readonly min: number
  readonly max: number
  /** Default: 20, or the nearest bound. */
  readonly initial?: number | undefined
}

/** Pass one as a bulkhead's `limit`. It is only a description, so several bulkheads can share it. */
export interface Limit extends Options {
  /** Called once for each bulkhead, to make that bulkhead's own state. */
  readonly algorithm: (bounds: Bounds) => Algorithm
}
