import * as Schema from "effect/Schema"
import { gateFields } from "../../internal/extension/admission.ts"
import * as F from "../../internal/options/fields.ts"

const { optional, Struct } = Schema

/** The store deals permits out one by one, and Redis does nothing else meanwhile. */
const MAX_LIMIT = 100_000

export const schema = Struct({
  name: F.name,
  description: optional(F.text),
  limit: F.whole(0, MAX_LIMIT),
  ...gateFields,
  lease: optional(F.duration("from 100 millis to an hour", (millis) => millis >= 100 && millis <= 3_600_000)),
  whenStoreDown: optional(Schema.Union([
    F.field(`"reject" or { localLimit }`, (input) => input === "reject" ? input : undefined),
    Struct({ localLimit: F.whole(1) })
  ])),
  giveUpStuck: optional(F.flag)
}).check(
  Schema.makeFilter(({ limit, whenStoreDown }) =>
    typeof whenStoreDown === "object" && whenStoreDown.localLimit > limit
      ? { path: ["whenStoreDown", "localLimit"], issue: `expected at most limit (${limit})` }
      : undefined
  )
)

/** The options, with the lease in whole milliseconds. */
export type Checked = typeof schema.Type & { readonly lease: number }
