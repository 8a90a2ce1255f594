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
 * @example
 * Bulkhead.make({ name: "search", limit: Limit.adaptive({ min: 1, max: 200 }) })
 */
export const adaptive = (options: Options): Limit => ({ ...options, algorithm: algorithms.adaptive })
