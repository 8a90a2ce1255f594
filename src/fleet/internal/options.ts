import * as Schema from "effect/Schema"
import { gateFields } from "../../internal/extension/admission.ts"
import * as F from "../../internal/options/fields.ts"
import { valueAt } from "../../internal/options/merge.ts"

/** The store deals permits out one by one, and Redis does nothing else meanwhile. */
const MAX_LIMIT = 100_000

export const DEFAULTS = { lease: 10_000, whenStoreDown: "reject", giveUpStuck: false } as const

const reject = F.field(`"reject" or { localLimit }`, (input) => input === "reject" ? input : undefined)

const local = Schema.Struct({ localLimit: F.whole(1) })

const settingsWith = (whenStoreDown: Schema.Codec<"reject" | typeof local.Type, unknown>) =>
  Schema.Struct({
    limit: F.whole(0, MAX_LIMIT),
    ...gateFields,
    lease: Schema.optional(F.duration("from 100 millis to an hour", (millis) => millis >= 100 && millis <= 3_600_000)),
    whenStoreDown: Schema.optional(whenStoreDown),
    giveUpStuck: Schema.optional(F.flag)
  }).check(
    F.rule(({ limit, whenStoreDown }) =>
      typeof whenStoreDown === "object" && whenStoreDown.localLimit > limit
        ? ["whenStoreDown.localLimit", `at most limit (${limit})`]
        : undefined
    )
  )

const settings = settingsWith(Schema.Union([reject, local]))

/** The options that can change. */
export type Settings = typeof settings.Type

/** Code that gives a `localLimit` has no `LeaseLostError` in its types, so nothing may change that to `"reject"`. */
export const settingsFor = (inCode: unknown): Schema.Codec<Settings, unknown> =>
  typeof valueAt(inCode, ["whenStoreDown"]) === "object" ? settingsWith(local) : settings

export const schema = F.extend({ name: F.name, description: Schema.optional(F.text) }, settings)

/** The options, with the lease in whole milliseconds. */
export type Checked = typeof schema.Type & { readonly lease: number }

export const withLease = (options: typeof schema.Type): Checked => ({
  ...options,
  lease: Math.ceil(options.lease ?? DEFAULTS.lease)
})
