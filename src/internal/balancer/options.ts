import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { classifierFields } from "../compartment/Classifier.ts"
import { ownFields } from "../dependency/definitions.ts"
import { fromCode, type Plan } from "../dependency/options.ts"
import type { Definition } from "../kernel/Definition.ts"
import { check } from "../options/check.ts"
import * as F from "../options/fields.ts"
import { hedgeDefinition } from "../policies/hedge/make.ts"
import { retryDefinition } from "../policies/retry/make.ts"
import { deadlineDefinition } from "../policies/timeout/make.ts"
import type { Strategy } from "./pick.ts"

/** The policies around all the members, innermost first. */
export const outerDefinitions: ReadonlyArray<Definition> = [hedgeDefinition, retryDefinition, deadlineDefinition]

const isRecord = (input: unknown): input is Readonly<Record<string, unknown>> =>
  Predicate.isObject(input) && !(Symbol.iterator in input) && !Effect.isEffect(input) && !Predicate.isPromise(input)

const members = F.field(
  "an object with each member under its name, such as { a: urlA, b: urlB }",
  (input) => isRecord(input) ? input : undefined
)

/** What decides among the members, with its defaults. */
export interface Settings {
  readonly pick: Strategy
  readonly slowStart: number
}

export const DEFAULT_SLOW_START = 10_000

export const ownOptions = {
  /** `"in-order"` is failover: the first member that is well and has room. Default: `"least-loaded"`. */
  pick: Schema.optional(F.oneOf("least-loaded", "in-order")),
  /** The time in which a member that is added or has recovered grows into its share. Default: 10 seconds. */
  slowStart: Schema.optional(F.duration("that is finite", (millis) => millis >= 0 && millis < Infinity)),
  description: ownFields.description,
  idempotent: ownFields.idempotent,
  /** How long closing waits for running calls. Default: 5 seconds, or zero under TestClock. */
  drain: Schema.optional(F.anyDuration),
  ...classifierFields
}

/** Options that belong elsewhere, where "unknown key" would not say so. */
const misplaced = (keys: ReadonlyArray<string>, place: string): {} =>
  Object.fromEntries(
    keys.map((key) => [key, Schema.optional(F.field(`nothing here: it is ${place}`, () => undefined))])
  )

export const options = Schema.Struct({
  ...misplaced(["timeout", "bulkhead", "breaker", "rateLimit"], "an option of a member, inside each"),
  name: F.name,
  members,
  each: Schema.optional(F.field(
    "the options of a member, or a function that returns them",
    (input) => typeof input === "function" || isRecord(input) ? input : undefined
  )),
  ...ownOptions,
  hedge: Schema.optional(hedgeDefinition.schema),
  retry: Schema.optional(retryDefinition.schema),
  deadline: Schema.optional(deadlineDefinition.schema)
})

export type Options = typeof options.Type

export const checkMembers = (name: string, input: unknown): Effect.Effect<Options["members"]> =>
  Effect.map(check("balancer", Schema.Struct({ members }), { members: input }, name), (checked) => checked.members)

/** Inside a member, these would repeat a call at that same member, or not bound the whole call. */
const BESIDE_EACH = ["retry", "hedge", "deadline", "idempotent", "drain"]

const eachOnly = Schema.Struct({
  each: Schema.Struct(misplaced(BESIDE_EACH, "an option of the balancer, beside each"))
})

/** The plan of the compartment `name`, whose options are `own`. It judges errors as the balancer does, unless it says how. */
export const memberPlan = (balancer: Options, name: string, own: unknown): Effect.Effect<Plan> => {
  if (!isRecord(own)) return fromCode({ name, options: own })
  const { classify, idempotent, isFailure } = balancer
  const each = Object.fromEntries(BESIDE_EACH.map((key) => [key, own[key]]))
  return Effect.andThen(
    check("balancer", eachOnly, { each }, balancer.name),
    fromCode({ name, options: { classify, isFailure, ...own, idempotent } })
  )
}
