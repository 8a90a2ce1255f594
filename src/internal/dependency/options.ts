import * as Cause from "effect/Cause"
import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import { notInCode } from "../config/apply.ts"
import { configure } from "../config/configure.ts"
import { declaredNames } from "../config/names.ts"
import { check, type Problem, report } from "../options/check.ts"
import * as F from "../options/fields.ts"
import { merge } from "../options/merge.ts"
import * as schemas from "../options/policies.ts"
import { canonical } from "../options/suggest.ts"
import type { Checked } from "./assemble.ts"

// The three sources of a dependency's options: its code alone, with overrides, and with configuration.

export interface Declared {
  readonly name: string
  readonly options: unknown
}

export const declare = (name: string, options: unknown): Declared => {
  declaredNames.add(canonical(name))
  return { name, options }
}

const named = Schema.Struct({ name: F.name })

export const fromCode = ({ name, options }: Declared): Effect.Effect<Checked> =>
  Effect.andThen(check("dependency", named, { name }), check("dependency", schemas.dependency, options, name))

const NOT_POLICIES = ["description", "idempotent", "isFailure", "classify"]

const strayPolicies = (base: Checked, keys: ReadonlyArray<string>): Array<Problem> =>
  keys.filter((key) => key in schemas.dependency.fields && !NOT_POLICIES.includes(key))
    .filter((key) => base[key as keyof Checked] === undefined)
    .map(notInCode)

export const withOverrides = (declared: Declared, overrides: object): Effect.Effect<Checked> =>
  Effect.flatMap(fromCode(declared), (base) => {
    const stray = strayPolicies(base, Object.keys(overrides))
    const heading = `Invalid options for dependency ${JSON.stringify(declared.name)}`
    return stray.length > 0
      ? Effect.die(new Cause.IllegalArgumentError(report(heading, stray)))
      : fromCode({ name: declared.name, options: merge(base, overrides) })
  })

/** Fails once, with the problems of all the dependencies. */
export const fromConfig: (all: ReadonlyArray<Declared>) => Effect.Effect<Array<Checked>, Config.ConfigError> = Effect
  .fnUntraced(function*(all) {
    const provider = yield* ConfigProvider.ConfigProvider
    const checked: Array<Checked> = []
    const reports: Array<string> = []
    for (const declared of all) {
      const result = yield* configure(provider, declared.name, schemas.dependency, yield* fromCode(declared)).pipe(
        Effect.mapError((error) => new Config.ConfigError(error))
      )
      if (Result.isSuccess(result)) checked.push(result.success)
      else reports.push(report(`Invalid configuration for dependency ${JSON.stringify(declared.name)}`, result.failure))
    }
    if (reports.length === 0) return checked
    const issue = new SchemaIssue.InvalidValue({ message: reports.join("\n") })
    return yield* Effect.fail(new Config.ConfigError(new Schema.SchemaError(issue)))
  })
