import * as Duration from "effect/Duration"
import * as Hash from "effect/Hash"
import * as Predicate from "effect/Predicate"

/** Deeper than any option, and an end to one that contains itself. */
const MAX_DEPTH = 6

const isData = (value: object): boolean =>
  Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value))

const describe = (value: unknown, depth: number): string => {
  if (!Predicate.isObjectKeyword(value) || Duration.isDuration(value)) return String(value)
  if (typeof value === "function") return Function.prototype.toString.call(value)
  if (!isData(value) || depth === MAX_DEPTH) return "?"
  return `{${Object.entries(value).map(([key, inner]) => `${key}:${describe(inner, depth + 1)}`).sort().join()}}`
}

/**
 * The key of a dependency's service. By name alone, two libraries that each declare a "db" would get one another's
 * policies, and `idempotent` with them. A declaration that is evaluated twice has the same key both times.
 */
export const keyOf = (name: string, options: unknown): string =>
  `effect-bulkhead/Dependency/${name}#${(Hash.string(describe(options, 0)) >>> 0).toString(36)}`
