import * as Cause from "effect/Cause"
import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import { notInCode } from "../config/apply.ts"
import { configure } from "../config/configure.ts"
import type { Change } from "../config/live/Change.ts"
import { declaredNames } from "../config/names.ts"
import type { Definition } from "../kernel/Definition.ts"
import { check, report } from "../options/check.ts"
import * as F from "../options/fields.ts"
import { merge } from "../options/merge.ts"
import { canonical } from "../options/suggest.ts"
import { type Checked, definitionsWith, type GuardUse, isGuardUse, ownFields, schemaOf } from "./definitions.ts"

// The three sources of a dependency's options: its code alone, with overrides, and with configuration.

export interface Declared {
  readonly name: string
  readonly options: unknown
}

/** All that is needed to make a dependency. */
export interface Plan {
  readonly name: string
  readonly definitions: ReadonlyArray<Definition>
  readonly options: Checked
  /** How configuration made those options of the ones in the code, `base`. */
  readonly configuration?: {
    readonly provider: ConfigProvider.ConfigProvider
    readonly section: string
    readonly base: Checked
    readonly changes: ReadonlyArray<Change>
  }
}

export const declare = (name: string, options: unknown): Declared => {
  declaredNames.add(canonical(name))
  return { name, options }
}

const RESERVED = [
  ...definitionsWith([]).map(({ key }) => key),
  ...Object.keys(ownFields),
  "guards",
  "protect",
  "with",
  "update"
]
  .map(canonical)

const header = Schema.Struct({
  name: F.name,
  guards: F.field("a list of guards, each of another kind, and none named like an option of a dependency", (input) => {
    if (!Array.isArray(input) || !input.every(isGuardUse)) return undefined
    const keys = [...RESERVED, ...input.map(({ definition }) => canonical(definition.key))]
    return new Set(keys).size === keys.length ? input as ReadonlyArray<GuardUse> : undefined
  })
})

const checked = ({ definitions, name }: Omit<Plan, "options">, options: unknown): Effect.Effect<Plan> =>
  Effect.map(check("dependency", schemaOf(definitions), options, name), (options) => ({ name, definitions, options }))

/** A guard's options stand under its kind, beside those of the built-in policies. */
export const fromCode: (declared: Declared) => Effect.Effect<Plan> = Effect.fnUntraced(function*({ name, options }) {
  if (!Predicate.isObject(options)) return yield* checked({ name, definitions: [] }, options)
  const { guards: uses = [], ...rest } = options
  const { guards } = yield* check("dependency", header, { name, guards: uses })
  // `FleetBulkhead.make` brings a definition as a guard does. Any other Effect in its place stays opaque.
  const fleet = isGuardUse(rest.fleet) ? [rest.fleet] : []
  const definitions = definitionsWith(guards.map(({ definition }) => definition))
    .map((each) => fleet.find(({ definition }) => definition.key === each.key)?.definition ?? each)
  return yield* checked(
    { name, definitions },
    {
      ...rest,
      ...Object.fromEntries([...guards, ...fleet].map(({ definition, options }) => [definition.key, options]))
    }
  )
})

export const withOverrides = (declared: Declared, overrides: object): Effect.Effect<Plan> =>
  Effect.flatMap(fromCode(declared), (plan) => {
    const stray = plan.definitions.filter(({ key }) => key in overrides && plan.options[key] === undefined)
    const heading = `Invalid options for dependency ${JSON.stringify(plan.name)}`
    return stray.length > 0
      ? Effect.die(new Cause.IllegalArgumentError(report(heading, stray.map(({ key }) => notInCode(key)))))
      : checked(plan, merge(plan.options, overrides))
  })

/** Puts plans under the configuration that stands at their `section`. Fails once, with the problems of them all. */
export const underConfig: (
  all: ReadonlyArray<{ readonly plan: Plan; readonly section: string }>
) => Effect.Effect<Array<Plan>, Config.ConfigError> = Effect.fnUntraced(function*(all) {
  const provider = yield* ConfigProvider.ConfigProvider
  const plans: Array<Plan> = []
  const reports: Array<string> = []
  for (const { plan, section } of all) {
    const result = yield* configure(provider, section, schemaOf(plan.definitions), plan.options).pipe(
      Effect.mapError((error) => new Config.ConfigError(error))
    )
    if (Result.isSuccess(result)) {
      const { changes, options } = result.success
      plans.push({ ...plan, options, configuration: { provider, section, base: plan.options, changes } })
    } else reports.push(report(`Invalid configuration for dependency ${JSON.stringify(plan.name)}`, result.failure))
  }
  if (reports.length === 0) return plans
  const issue = new SchemaIssue.InvalidValue({ message: reports.join("\n") })
  return yield* Effect.fail(new Config.ConfigError(new Schema.SchemaError(issue)))
})

export const fromConfig = (all: ReadonlyArray<Declared>): Effect.Effect<Array<Plan>, Config.ConfigError> =>
  Effect.flatMap(
    Effect.forEach(all, fromCode),
    (plans) => underConfig(plans.map((plan) => ({ plan, section: plan.name })))
  )
