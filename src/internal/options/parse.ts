import * as Duration from "effect/Duration"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"

// Values as people type them. Each parser returns undefined for what it cannot read.

/** Env files keep the quotes that a shell would remove. */
export const unquote = (text: string): string => text.trim().replace(/^(["'])(.*)\1$/s, "$2")

const clean = (text: string): string => unquote(text).trim().toLowerCase()

const NUMBER = String.raw`(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?`
const BARE_NUMBER = new RegExp(`^[+-]?${NUMBER}$`)
const AMOUNT = new RegExp(String.raw`(${NUMBER})\s*([a-zµ]+)\s*`, "gy")

export const parseNumber = (input: unknown): number | undefined => {
  if (typeof input === "number") return Number.isNaN(input) ? undefined : input
  if (typeof input !== "string" || !BARE_NUMBER.test(clean(input))) return undefined
  return Number(clean(input).replaceAll("_", ""))
}

export const parseRate = (input: unknown): number | undefined => {
  if (typeof input !== "string" || !clean(input).endsWith("%")) return parseNumber(input)
  const percent = parseNumber(clean(input).slice(0, -1))
  return percent === undefined ? undefined : percent / 100
}

export const parseBoolean = (input: unknown): boolean | undefined => {
  if (typeof input !== "string") return typeof input === "boolean" ? input : undefined
  return /^(true|yes|on|1)$/.test(clean(input)) ? true : /^(false|no|off|0)$/.test(clean(input)) ? false : undefined
}

const UNITS: ReadonlyArray<readonly [RegExp, number]> = [
  [/^(ns|nanos?|nanoseconds?)$/, 1e-6],
  [/^(us|µs|micros?|microseconds?)$/, 1e-3],
  [/^(ms|msecs?|millis?|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
  [/^(w|weeks?)$/, 604_800_000]
]

const unitMillis = (unit: string): number => UNITS.find(([pattern]) => pattern.test(unit))?.[1] ?? NaN

const textToMillis = (text: string): number => {
  if (/^\.?inf(inity)?$/.test(text)) return Infinity
  const iso = Duration.fromIso(text.toUpperCase())
  if (Option.isSome(iso)) return Duration.toMillis(iso.value)
  const amounts = [...text.matchAll(AMOUNT)]
  if (text === "" || amounts.map(([match]) => match).join("") !== text) return NaN
  return amounts.reduce((sum, [, amount, unit]) => sum + parseNumber(amount)! * unitMillis(unit), 0)
}

const toMillis = (input: unknown): number => {
  if (typeof input === "string") return parseNumber(input) ?? textToMillis(clean(input))
  if (typeof input === "number") return input
  if (typeof input === "bigint" || Duration.isDuration(input)) return Duration.toMillis(input)
  if (Array.isArray(input)) return input.length === 2 ? input[0] * 1000 + input[1] / 1e6 : NaN
  // Effect reads an object with a misspelt unit as zero.
  const parts = Predicate.isObject(input) ? Object.entries(input).filter(([, value]) => value !== undefined) : []
  return parts.length === 0 ? NaN : parts.reduce((sum, [unit, value]) => sum + Number(value) * unitMillis(unit), 0)
}

/** Any `Duration.Input`, and text such as `500ms`, `1.5 s`, `1m30s` or `PT2S`. A bare number is milliseconds. */
export const parseMillis = (input: unknown): number | undefined => {
  const millis = toMillis(input)
  // To the nanosecond, so that 1.1 seconds is 1100 and not a hair more.
  return Number.isNaN(millis) ? undefined : Math.round(millis * 1e6) / 1e6
}
