import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { check } from "../options/check.ts"
import { makeReporter, type Reporter } from "./Reporter.ts"

/** Makes a policy that stands by itself: its options are checked, and it reports under its own name. */
export const makeChecked = <O extends { readonly name?: string | undefined }, P, R>(
  subject: string,
  schema: Schema.Codec<O, unknown>,
  input: unknown,
  make: (options: O, reporter: Reporter) => Effect.Effect<P, never, R>
): Effect.Effect<P, never, R> =>
  Effect.flatMap(
    check(subject, schema, input),
    (options) => Effect.flatMap(makeReporter(options.name), (reporter) => make(options, reporter))
  )
