/**
 * A bulkhead limit that moves by itself.
 *
 * @module
 */
import * as algorithms from "./internal/policies/bulkhead/adaptive/Controller.ts"
import type { Algorithm, Bounds, Limit, Options, Sample } from "./internal/policies/bulkhead/algorithm.ts"

export type { Algorithm, Bounds, Limit, Options, Sample }

/**
 * Finds the limit from latency and timeouts. Under overload it keeps the dependency busy, at a mean latency a little
 * above its unloaded latency, and it probes with a lower limit now and then to measure that latency afresh.
 *
 * While latency shows no crowding, the limit grows by a third each round trip until it is above demand. Probes follow
 * the wall clock, so instances step back together. Timeouts and failures count as crowding, and answers as successes. A
 * heavy call that finds no room raises the limit by its weight until it ends, up to `max`. Configuration can change the
 * bounds and keeps what was learnt, while `resize` starts afresh.
 *
 * @example
 * Bulkhead.make({ name: "search", limit: Limit.adaptive({ min: 1, max: 200 }) })
 */
export const adaptive = (options: Options): Limit => ({ ...options, algorithm: algorithms.adaptive })
