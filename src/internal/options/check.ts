import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import { valueAt } from "./merge.ts"
import { unknownKey } from "./suggest.ts"

export interface Problem {
  readonly path: ReadonlyArray<string>
  readonly message: string
}

export const keysOf = (ast: Schema.Top["ast"]): Array<string> =>
  ast._tag === "Objects"
    ? ast.propertySignatures.map(({ name }) => String(name))
    : ast._tag === "Union"
    ? ast.types.flatMap(keysOf)
    : []

/** Stands before a struct's keys in a message, until the offending key is known. */
const UNKNOWN_KEY = "\0"

const flatten = SchemaIssue.makeFormatterStandardSchemaV1({
  leafHook: (issue) =>
    issue._tag === "UnexpectedKey"
      ? UNKNOWN_KEY + keysOf(issue.ast).join()
      : SchemaIssue.defaultLeafHook(issue)
})

const describe = (input: unknown, path: ReadonlyArray<string>, message: string): string => {
  if (message.startsWith(UNKNOWN_KEY)) return unknownKey(path.at(-1)!, message.slice(1).split(","))
  const value = valueAt(input, path)
  // Effect's own wording is left only for a value that should have been an object.
  const allowed = message.startsWith("Expected") ? "expected an object of options" : message
  return `${allowed}, got ${value === undefined ? "nothing" : Formatter.format(value)}`
}

/** The checked options, or everything that is wrong with them. */
export const decode = <A>(schema: Schema.Codec<A, unknown>, input: unknown): Result.Result<A, Array<Problem>> =>
  Result.mapError(Schema.decodeUnknownResult(schema)(input, { errors: "all", onExcessProperty: "error" }), (error) => {
    const issues = flatten(error.issue).issues.map(({ message, path = [] }) => ({
      message,
      path: (path as ReadonlyArray<PropertyKey>).map(String)
    }))
    // An option with a short and a long form fails as both. The long one was meant if any of its keys was given.
    const longFormMeant = (path: ReadonlyArray<string>): boolean => {
      const deeper = issues.filter((other) =>
        other.path.length > path.length && path.every((k, i) => other.path[i] === k)
      )
      const unknown = deeper.filter(({ message }) => message.startsWith(UNKNOWN_KEY))
      return deeper.length > 0 && unknown.length < Object.keys(valueAt(input, path) ?? {}).length
    }
    return issues
      .filter(({ path }) => !longFormMeant(path))
      .map(({ message, path }) => ({ path, message: describe(input, path, message) }))
  })

export const line = ({ message, path }: Problem): string => `${path.join(".") || "options"}: ${message}`

export const oneLine = (problems: ReadonlyArray<Problem>): string => problems.map(line).join("; ")

export const report = (heading: string, problems: ReadonlyArray<Problem>): string =>
  [`${heading}:`, ...problems.map(line)].join("\n  ")

/** Bad options in code are a defect. `subject` is a noun such as "bulkhead". */
export const check = <A>(
  subject: string,
  schema: Schema.Codec<A, unknown>,
  input: unknown,
  name: unknown = valueAt(input, ["name"])
): Effect.Effect<A> =>
  Effect.suspend(() => {
    const result = decode(schema, input)
    if (Result.isSuccess(result)) return Effect.succeed(result.success)
    const heading = `Invalid options for ${subject}${typeof name === "string" ? ` ${JSON.stringify(name)}` : ""}`
    return Effect.die(new Cause.IllegalArgumentError(report(heading, result.failure)))
  })

/** `check` for a plain function, which throws. */
export const checkNow = <A>(subject: string, schema: Schema.Codec<A, unknown>, input: unknown): A =>
  Effect.runSync(check(subject, schema, input))
