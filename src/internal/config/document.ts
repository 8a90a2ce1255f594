import * as Jsonc from "effect/encoding/Jsonc"
import * as Toml from "effect/encoding/Toml"
import * as Yaml from "effect/encoding/Yaml"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { canonical } from "../options/suggest.ts"
import { hasOnlyComments } from "./repeatedKeys.ts"
import type { Path } from "./settings.ts"

// From a file's text to its keys. A failure completes the sentence "Cannot read the file: ...".

export type Document = Readonly<Record<string, unknown>>

type Parser = (text: string) => Result.Result<ReadonlyArray<unknown>, Error>

export const parsers: Readonly<Record<"json" | "yaml" | "toml", Parser>> = {
  json: (text) =>
    hasOnlyComments(text)
      ? Result.succeed([])
      : Result.map(Jsonc.parse(text, { allowTrailingComma: true }), (value) => [value]),
  yaml: Yaml.parseAll,
  toml: (text) => Result.map(Toml.parse(text), (value) => [value])
}

/** Two parts with the same key may be alternatives, so neither is chosen. */
const join = (parts: ReadonlyArray<Document>, place: string): Result.Result<Document, string> => {
  const keys = new Map<string, unknown>()
  for (const [key, value] of parts.flatMap((part) => Object.entries(part))) {
    if (keys.has(key)) return Result.fail(`"${key}" comes twice in ${place}; join the two, or remove one`)
    keys.set(key, value)
  }
  return Result.succeed(Object.fromEntries(keys))
}

export const parseDocument = (parse: Parser, text: string): Result.Result<Document, string> => {
  if (text.includes("\0")) return Result.fail("it is not UTF-8 text; save it as UTF-8")
  const parsed = parse(text)
  if (Result.isFailure(parsed)) return Result.fail(parsed.failure.message)
  const documents = parsed.success.filter(Predicate.isNotNull)
  return documents.every(Predicate.isObject)
    ? join(documents, "its documents")
    : Result.fail("expected a key for each dependency at the top level")
}

/** Each part of `value` that is under `section`, whose keys may be nested or joined by dots. */
const partsUnder = (value: unknown, section: Path): Array<Document> => {
  if (!Predicate.isObject(value)) return section.length === 0 && value === null ? [{}] : []
  if (section.length === 0) return [value]
  return Object.entries(value).flatMap(([key, child]) => {
    const [first, ...rest] = key.split(".")
    if (canonical(first) !== canonical(section[0])) return []
    return partsUnder(rest.length === 0 ? child : { [rest.join(".")]: child }, section.slice(1))
  })
}

export const sectionOf = (document: Document, section: Path): Result.Result<Document, string> => {
  const parts = partsUnder(document, section)
  const name = JSON.stringify(section.join("."))
  return parts.length > 0
    ? join(parts, `section ${name}`)
    : Result.fail(
      `it has no section ${name} with keys under it. Its top level has: ${
        Object.keys(document).join(", ") || "nothing"
      }`
    )
}
