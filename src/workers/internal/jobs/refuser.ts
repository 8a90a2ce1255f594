import * as Effect from "effect/Effect"
import { isRejection } from "../../../Rejection.ts"
import * as Status from "../../../Status.ts"

/** The compartment that refused a job. */
export interface Refuser {
  readonly name: string
  /** Set if it was a bulkhead whose permits and queue were all taken. */
  readonly queueSize?: number | undefined
  /** It refused only the job's key or partition, which says nothing about the jobs behind it. */
  readonly isForOnePart?: boolean | undefined
  /** That key or partition had no room. Its jobs have to come back at different times, or most find none again. */
  readonly isCrowded?: boolean | undefined
}

export const refuserOf = (error: unknown): Refuser | undefined => {
  if (!isRejection(error)) return undefined
  const { reason } = error
  const isCrowded = reason._tag === "KeyFull" || reason._tag === "PartitionFull"
  return {
    name: error.compartment,
    queueSize: error._tag === "BulkheadError" && error.reason._tag === "Full" ? error.reason.queueSize : undefined,
    isForOnePart: isCrowded || (error._tag === "CircuitBreakerError" && ("key" in reason || "partition" in reason)),
    isCrowded
  }
}

/**
 * Whether the status shows that the compartment would refuse the job again. Finding that out by running the job would
 * repeat whatever it does before that call.
 */
export const stillRefuses = ({ name, queueSize = Infinity }: Refuser): Effect.Effect<boolean> =>
  Effect.map(Status.snapshot, ({ compartments }) =>
    compartments.some((compartment) => {
      if (compartment.name !== name || (compartment.mode ?? "enforce") !== "enforce") return false
      const { breaker, bulkhead } = compartment
      if (breaker?.state === "Open" || breaker?.state === "ForcedOpen") return true
      if (bulkhead === undefined) return false
      const { active, limit, queued, stuck } = bulkhead
      return stuck >= limit || (active >= limit && queued >= queueSize)
    }))
