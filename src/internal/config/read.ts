import type * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Str from "effect/String"
import { canonical } from "../options/suggest.ts"
import type { Path } from "./paths.ts"

/** A value found under a dependency's name, with its keys as they were typed. */
export interface Entry {
  readonly keys: Path
  /** Undefined for a list, which no option takes. */
  readonly value: string | undefined
  readonly fromEnv: boolean
}

/** No setting has more words than this, and it ends the walk through a provider that never ends. */
const MAX_DEPTH = 12

const toEnv = (key: string): string => Str.configCase(key)

const spellings = (key: string): Array<string> => {
  const snake = toEnv(key).toLowerCase()
  return [...new Set([key, Str.snakeToCamel(snake), Str.snakeToPascal(snake), snake, snake.replaceAll("_", "-")])]
}

/** The keys that a top-level key has after the dependency's name, as `delivery.bulkhead.limit` has two. */
const inRoot = (root: string, name: string): Path | undefined => {
  const parts = root.split(".")
  const end = parts.findIndex((_, i) => canonical(parts.slice(0, i + 1).join("")) === canonical(name))
  return end < 0 ? undefined : parts.slice(end + 1)
}

export const envName = (path: Path): string => path.map(toEnv).join("_")

/**
 * Everything that the provider has under `name`, the environment last. Keys are listed, to find the misspelt ones, and
 * the known ones are also asked for by name, because a provider that falls back to another lists only its own.
 */
export const readEntries: (
  provider: ConfigProvider.ConfigProvider,
  name: string,
  known: ReadonlyArray<Path>
) => Effect.Effect<Array<Entry>, ConfigProvider.SourceError> = Effect.fnUntraced(function*(provider, name, known) {
  const entries: Array<Entry> = []
  const visit: (root: string, keys: Path, fromEnv: boolean) => Effect.Effect<void, ConfigProvider.SourceError> = Effect
    .fnUntraced(function*(root, keys, fromEnv) {
      const node = yield* provider.load([root, ...keys])
      if (node === undefined || keys.length > MAX_DEPTH) return
      if (node._tag === "Array" || node.value !== undefined) {
        entries.push({ keys: [...inRoot(root, name) ?? [], ...keys], value: node.value, fromEnv })
      }
      const listed = node._tag === "Record" ? [...node.keys] : []
      for (const key of listed) {
        yield* visit(root, [...keys, key], fromEnv || (/[A-Z]/.test(key) && key === key.toUpperCase()))
      }
      if (root === toEnv(name) && root !== name) return
      const below = known.filter((path) => canonical(path.slice(0, keys.length).join("")) === canonical(keys.join("")))
      const expected = new Set(below.flatMap((path) => path.length > keys.length ? spellings(path[keys.length]) : []))
      if (!fromEnv) { for (const key of expected) if (!listed.includes(key)) yield* visit(root, [...keys, key], false) }
    })
  const top = yield* provider.load([])
  const listed = top?._tag === "Record" ? [...top.keys].filter((key) => inRoot(key, name) !== undefined) : []
  for (const root of new Set([...spellings(name), ...listed])) if (root !== toEnv(name)) yield* visit(root, [], false)
  yield* visit(toEnv(name), [], true)
  return entries.sort((a, b) => Number(a.fromEnv) - Number(b.fromEnv))
})
