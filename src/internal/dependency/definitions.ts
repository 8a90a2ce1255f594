import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { classifierFields } from "../compartment/Classifier.ts"
import type { Definition } from "../kernel/Definition.ts"
import type { Wrap } from "../kernel/policy.ts"
import * as F from "../options/fields.ts"
import { breakerDefinition } from "../policies/breaker/make.ts"
import { bulkheadDefinition } from "../policies/bulkhead/make.ts"
import { hedgeDefinition } from "../policies/hedge/make.ts"
import { rateLimitDefinition } from "../policies/rateLimit/make.ts"
import { retryDefinition } from "../policies/retry/make.ts"
import { shedDefinition } from "../policies/shed/make.ts"
import { deadlineDefinition, timeoutDefinition } from "../policies/timeout/make.ts"

/** The core cannot import the fleet, so its option is the Effect that makes it. */
const fleetDefinition: Definition<Effect.Effect<Wrap, unknown, unknown>> = {
  key: "fleet",
  schema: F.field("FleetBulkhead.make({ ... })", (input) => Effect.isEffect(input) ? input : undefined, "code"),
  make: (fleet) => fleet
}

/** Every policy that a dependency can have, innermost first, in the safe order. */
export const definitionsWith = (guards: ReadonlyArray<Definition>): ReadonlyArray<Definition> => [
  timeoutDefinition,
  rateLimitDefinition,
  fleetDefinition,
  bulkheadDefinition,
  ...guards,
  breakerDefinition,
  hedgeDefinition,
  retryDefinition,
  shedDefinition,
  deadlineDefinition
]

/** The options of a dependency that are not policies. */
export const ownFields = {
  /** Shown in the status: who owns it, and why these limits. */
  description: Schema.optional(F.text),
  /**
   * `"observe"` only counts what the policies would have done, and `"off"` not even that. Default: `"enforce"`.
   *
   * In both, every call runs at once and once only. While observing, a stand-in goes through the policies beside it: it
   * queues or is refused as the call would have been, and then takes as long as the call took. The policies' gauges and
   * the breaker's state are then the stand-ins', and carry over to `"enforce"`. `outcomes`, `holders` and the rejection
   * counters stay true. A policy that you take out of the service and apply by hand always enforces.
   */
  mode: Schema.optional(F.oneOf("enforce", "observe", "off")),
  /** Calls are safe to repeat, so any failure is retried and slow calls are hedged. Default: `false`. */
  idempotent: Schema.optional(F.flag),
  ...classifierFields,
  /** How long closing waits for running calls. Default: the bulkhead's, or 5 seconds, or zero under TestClock. */
  drain: Schema.optional(F.anyDuration),
  /** With no bulkhead: when work that has outlived its caller counts as stuck. Default: 60 seconds. */
  stuckAfter: Schema.optional(F.positiveDuration)
}

/** A dependency's checked options: its own, and each policy's under that policy's key. */
export type Checked = Schema.Struct.Type<typeof ownFields> & Readonly<Record<string, unknown>>

export const schemaOf = (definitions: ReadonlyArray<Definition>): Schema.Codec<Checked, unknown> =>
  Schema.Struct({
    ...Object.fromEntries(definitions.map(({ key, schema }) => [key, Schema.optional(schema)])),
    ...ownFields
  }) as never

/** An item of a dependency's `guards`. */
export interface GuardUse {
  readonly definition: Definition
  readonly options: unknown
}

export const isGuardUse = (input: unknown): input is GuardUse =>
  Predicate.hasProperty(input, "definition") && Predicate.hasProperty(input.definition, "make")
