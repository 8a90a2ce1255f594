import * as Schema from "effect/Schema"
import { gateFields, type partition, sharingFields } from "../../admission/options.ts"
import * as F from "../../options/fields.ts"
import type * as Limit from "./algorithm.ts"

const limit = Schema.Union([
  F.whole(0),
  Schema.Struct({
    min: F.whole(1),
    max: F.whole(1),
    initial: Schema.optional(F.whole(1)),
    algorithm: Schema.optional(F.callback<Limit.Limit["algorithm"]>())
  }).check(F.rule(({ max, min }) => max < min ? ["max", `no less than min (${min})`] : undefined))
]).annotateKey({ messageMissingKey: "expected a whole number of 0 or more, or a Limit" })

export type LimitSetting = typeof limit.Type

export const reservedBy = (partitions: Readonly<Record<string, typeof partition.Type>> = {}): number =>
  Object.values(partitions).reduce((sum, { reserved = 0 }) => sum + reserved, 0)

export const settings = Schema.Struct({
  /** How many permits there are. */
  limit,
  ...gateFields,
  ...sharingFields
}).check(F.rule(({ limit, partitions, perKey, queue }) => {
  const reserved = reservedBy(partitions)
  if (reserved > (typeof limit === "number" ? limit : limit.max)) {
    return ["limit", `at least the ${reserved} permits that the partitions have reserved`]
  }
  return perKey?.queue && queue === undefined ? ["perKey.queue", "0, as the bulkhead has no queue"] : undefined
}))

export const options = F.extend({ name: F.name, description: Schema.optional(F.text) }, settings)
