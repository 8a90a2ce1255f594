import * as Cause from "effect/Cause"
import * as Formatter from "effect/Formatter"

export const PRIORITIES = ["high", "normal", "low"] as const

/** Whose call it is, and what it asks for. It is a class for the same reason as a gate's `Waiting`. */
export class Claim {
  readonly key: string | undefined
  readonly partition: string | undefined
  /** An index into `PRIORITIES`. */
  readonly rank: number
  readonly weight: number

  constructor(key: string | undefined, partition: string | undefined, rank: number, weight: number) {
    this.key = key
    this.partition = partition
    this.rank = rank
    this.weight = weight
  }
}

export const PLAIN: Claim = new Claim(undefined, undefined, 1, 1)

/** A claim as users write it. */
export interface ClaimInput {
  readonly key?: string | number | undefined
  readonly partition?: string | undefined
  readonly priority?: (typeof PRIORITIES)[number] | undefined
  readonly weight?: number | undefined
}

export const CLAIM_FIELDS: ReadonlyArray<string> = ["partition", "key", "weight", "priority"]

/** The claim of a call that says `input`, inside work whose claim is `outer`. */
export const overlay = (outer: Claim, { key, partition, priority, weight }: ClaimInput): Claim =>
  key === undefined && partition === undefined && priority === undefined && weight === undefined ? outer : new Claim(
    key === undefined ? outer.key : String(key),
    partition ?? outer.partition,
    priority === undefined ? outer.rank : PRIORITIES.indexOf(priority),
    weight ?? 1
  )

/** What a `with` accepts. */
export interface CallRules {
  /** Such as `bulkhead "db"`. */
  readonly subject: string
  readonly fields: ReadonlyArray<string>
  /** Undefined where any name will do. */
  readonly partitions: ReadonlyArray<string> | undefined
}

export const invalidCall = (rules: CallRules, field: string, allowed: string, value: unknown): Error =>
  new Cause.IllegalArgumentError(
    `Invalid call to ${rules.subject}: ${field}: expected ${allowed}, got ${Formatter.format(value)}`
  )

/** What is wrong with `input`, if anything. It is checked by hand and not by a Schema, as this runs for every call. */
export const checkClaim = (rules: CallRules, input: ClaimInput): Error | undefined => {
  const { fields, partitions } = rules
  const { key, partition, priority = "normal", weight = 1 } = input
  for (const field in input) {
    if (fields.includes(field)) continue
    return invalidCall(rules, "unknown key", `${fields.slice(0, -1).join(", ")} or ${fields.at(-1)}`, field)
  }
  if (!Number.isSafeInteger(weight) || weight < 1) {
    return invalidCall(rules, "weight", "a whole number of 1 or more", weight)
  }
  if (!PRIORITIES.includes(priority)) return invalidCall(rules, "priority", `"high", "normal" or "low"`, priority)
  if (partition !== undefined && !(partitions?.includes(partition) ?? typeof partition === "string")) {
    return invalidCall(rules, "partition", partitions ? `one of ${JSON.stringify(partitions)}` : "a string", partition)
  }
  if (key !== undefined && typeof key !== "string" && typeof key !== "number") {
    return invalidCall(rules, "key", "a string or a number", key)
  }
  return undefined
}
