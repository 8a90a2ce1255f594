import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as SchemaAST from "effect/SchemaAST"
import * as SchemaGetter from "effect/SchemaGetter"
import * as SchemaIssue from "effect/SchemaIssue"
import { parseBoolean, parseMillis, parseNumber, parseRate } from "./parse.ts"

/** One option. Every field reads its own output, so checked options can be merged and checked again. */
export type Field<A, Input = A> = Schema.Codec<A, Input>

/** Configuration cannot set code, and asks for the unit of a small duration. */
export type Kind = "code" | "duration" | "value"

const KIND = "effect-bulkhead/kind"

export const kindOf = (ast: Schema.Top["ast"]): Kind => ast.annotations?.[KIND] as Kind | undefined ?? "value"

/** `allowed` completes the sentence "expected ...". A field built on a duration is a duration too. */
export const field = <A, Input = A>(
  allowed: string,
  parse: (input: unknown) => A | undefined,
  kind: Kind = parse("1 second") === 1000 ? "duration" : "value"
): Field<A, Input> =>
  Schema.Unknown.pipe(
    Schema.decodeTo(Schema.declare((value): value is A => value !== undefined, { [KIND]: kind }), {
      decode: SchemaGetter.transformEffect((input: unknown) => {
        const value = parse(input)
        return value === undefined
          ? Effect.fail(new SchemaIssue.InvalidValue({ message: `expected ${allowed}` }))
          : Effect.succeed(value)
      }),
      encode: SchemaGetter.transform((value: A): unknown => value)
    }),
    Schema.annotateKey({ messageMissingKey: `expected ${allowed}` })
  ) as unknown as Field<A, Input>

const within = (parse: (input: unknown) => number | undefined, test: (n: number) => boolean) => (input: unknown) => {
  const value = parse(input)
  return value !== undefined && test(value) ? value : undefined
}

/** `toLocaleString` would load the locale's data on import, which takes 15 ms. */
const withCommas = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",")

export const whole = (min: number, max: number = Number.MAX_SAFE_INTEGER): Field<number> =>
  field(
    max === Number.MAX_SAFE_INTEGER
      ? `a whole number of ${min} or more`
      : `a whole number from ${min} to ${withCommas(max)}`,
    within(parseNumber, (n) => Number.isInteger(n) && n >= min && n <= max)
  )

/** A duration as users write it, checked to milliseconds. */
export type Millis = Field<number, Duration.Input>

export const duration = (allowed: string, test: (millis: number) => boolean): Millis =>
  field(`a duration ${allowed}, such as "500 millis" or "2 seconds"`, within(parseMillis, test), "duration")

export const anyDuration: Millis = duration("of zero or more", (millis) => millis >= 0)

export const positiveDuration: Millis = duration("above zero", (millis) => millis > 0)

export const finiteDuration: Millis = duration(
  "that is finite and above zero",
  (millis) => millis > 0 && millis < Infinity
)

export const rate: Field<number> = field(
  `a rate above 0 and up to 1, such as 0.5 or "50%"`,
  within(parseRate, (n) => n > 0 && n <= 1)
)

export const flag: Field<boolean> = field("true or false", parseBoolean)

export const text: Field<string> = field("some text", (input) => typeof input === "string" ? input : undefined)

export const name: Field<string> = field(
  "a name of 1 to 200 characters",
  (input) => typeof input === "string" && input.trim() !== "" && input.length <= 200 ? input : undefined
)

export const callback = <F>(): Field<F> =>
  field("a function", (input) => typeof input === "function" ? input as F : undefined, "code")

export const oneOf = <const A extends string>(...choices: ReadonlyArray<A>): Field<A> =>
  field(
    choices.map((choice) => JSON.stringify(choice)).join(" or "),
    (input) => choices.find((choice) => choice === input)
  )

/** What `schema` makes of `input`, for a field that builds on another. */
export const valueOf = <A>(schema: Field<A, unknown>, input: unknown): A | undefined =>
  Option.getOrUndefined(Schema.decodeUnknownOption(schema)(input))

/** A rule across the fields of a struct. `test` returns the field to blame and what is allowed there. */
export const rule = <A>(
  test: (value: A) => readonly [field: string, allowed: string] | undefined
): SchemaAST.Filter<A> =>
  Schema.makeFilter((value: A) => {
    const broken = test(value)
    return broken && { path: broken[0].split("."), issue: `expected ${broken[1]}` }
  })

/** `settings` with more fields before its own, and with its rules. */
export const extend = <More extends Schema.Struct.Fields, Own extends Schema.Struct.Fields>(
  more: More,
  settings: Schema.Struct<Own>
): Schema.Struct<More & Own> =>
  settings.mapFields((own) => ({ ...more, ...own }), { unsafePreserveChecks: true }) as never
