import * as Cause from "effect/Cause"
import * as Formatter from "effect/Formatter"
import type { Claim } from "../Permit.ts"

const PRIORITIES: ReadonlyArray<unknown> = ["high", "normal", "low"]

export interface ClaimInput {
  readonly partition?: string | undefined
  readonly key?: string | number | undefined
  readonly weight?: number | undefined
  readonly priority?: string | undefined
}

/** Checked by hand and not by a Schema, because this runs for every call. */
export const toClaim = (
  bulkhead: string,
  partitions: ReadonlyArray<string>,
  input: ClaimInput
): Claim | Cause.IllegalArgumentError => {
  const { key, partition, priority = "normal", weight = 1 } = input
  const rank = PRIORITIES.indexOf(priority)
  const bad = (field: string, allowed: string, value: unknown) =>
    new Cause.IllegalArgumentError(
      `Invalid call to bulkhead ${JSON.stringify(bulkhead)}: ${field}: expected ${allowed}, got ${
        Formatter.format(value)
      }`
    )
  for (const field in input) {
    if (field !== "key" && field !== "partition" && field !== "weight" && field !== "priority") {
      return bad("unknown key", "partition, key, weight or priority", field)
    }
  }
  if (!Number.isSafeInteger(weight) || weight < 1) return bad("weight", "a whole number of 1 or more", weight)
  if (rank < 0) return bad("priority", `"high", "normal" or "low"`, priority)
  if (partition !== undefined && !partitions.includes(partition)) {
    return bad("partition", `one of ${JSON.stringify(partitions)}`, partition)
  }
  if (key !== undefined && typeof key !== "string" && typeof key !== "number") {
    return bad("key", "a string or a number", key)
  }
  return { weight, partition, key: key === undefined ? undefined : String(key), rank }
}
