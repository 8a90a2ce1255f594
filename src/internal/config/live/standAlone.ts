import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Classifier } from "../../compartment/Classifier.ts"
import type { Part } from "../../compartment/Registry.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { defaultsFor, type Definition, hooksOf } from "../../kernel/Definition.ts"
import { keysOf } from "../../options/check.ts"
import { keepLive } from "./keepLive.ts"

/** For what makes a policy as a part of itself: the options, such as `"bulkhead.limit"`, that it relies on. */
export const FixedOptions: Context.Reference<ReadonlyArray<string>> = Context.Reference(
  "effect-bulkhead/FixedOptions",
  {
    defaultValue: (): ReadonlyArray<string> => []
  }
)

/**
 * Lets `Control` reach a policy that belongs to no dependency, under its name and the key that it would have in one.
 * Of its checked `options`, those that it would not have there stay as they are.
 */
export const standAlone =
  <O extends object, P, R>(
    { defaults, key, schema, scope }: Pick<Definition, "defaults" | "key" | "schema"> & Pick<Part, "scope">,
    make: (options: O, reporter: Reporter) => Effect.Effect<P, never, R>
  ) =>
  (options: O, reporter: Reporter): Effect.Effect<P, never, R | Scope.Scope> => {
    const keys = keysOf(schema.ast)
    const own = Object.fromEntries(Object.entries(options).filter(([option]) => keys.includes(option)))
    const subject = {
      name: reporter.name,
      scope,
      schema: Schema.Struct({ [key]: schema }) as Schema.Codec<Readonly<Record<string, object>>, unknown>,
      base: { [key]: own },
      defaults: (all: Readonly<Record<string, object>>) => ({ [key]: defaultsFor({ defaults }, all[key]) })
    }
    const owner = { reporter, classifier: Classifier.builtIn, policies: {} }
    const follower = (policy: P) => ({
      policies: { [key]: policy },
      apply: (all: Readonly<Record<string, object>>) =>
        hooksOf(policy as object).update?.(all[key] as never, { ...owner, options: all })
    })
    return FixedOptions.pipe(
      Effect.flatMap((fixed) =>
        keepLive({ ...subject, fixed }, [], (all) => make({ ...options, ...all[key] }, reporter), follower)
      ),
      Effect.map(([policy]) => policy)
    )
  }
