import * as Effect from "effect/Effect"
import { isRejection } from "../../../Rejection.ts"
import * as Status from "../../../Status.ts"

/** The compartment that refused a job. */
export interface Refuser {
  readonly name: string
  /** Set if it was a bulkhead whose permits and queue were all taken. */
  readonly queueSize?: number | undefined
  /** Only the circuit of the job's key or partition was open, which says nothing about the jobs behind it. */
  readonly isForOnePart?: boolean | undefined
}

export const refuserOf = (error: unknown): Refuser | undefined =>
  isRejection(error)
    ? {
      name: error.compartment,
      queueSize: error._tag === "BulkheadError" && error.reason._tag === "Full" ? error.reason.queueSize : undefined,
      isForOnePart: error._tag === "CircuitBreakerError" && ("key" in error.reason || "partition" in error.reason)
    }
    : undefined

/**
 * Whether the status shows that the compartment would refuse the job again. Finding that out by running the job would
 * repeat whatever it does before that call.
 */
export const stillRefuses = ({ name, queueSize = Infinity }: Refuser): Effect.Effect<boolean> =>
  Effect.map(Status.snapshot, ({ compartments }) =>
    compartments.some((compartment) => {
      if (compartment.name !== name) return false
      const { breaker, bulkhead } = compartment
      if (breaker?.state === "Open" || breaker?.state === "ForcedOpen") return true
      if (bulkhead === undefined) return false
      const { active, limit, queued, stuck } = bulkhead
      return stuck >= limit || (active >= limit && queued >= queueSize)
    }))
