import type * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import { unquote } from "../options/parse.ts"
import { canonical, isMisspelling } from "../options/suggest.ts"
import { after, envName, isComment, isConstantCase, spellings, words } from "./names.ts"
import { joined, type Path, type Target } from "./settings.ts"
import type { Source } from "./sources.ts"

/** A key that has no keys under it. */
export interface Entry {
  /** From the top, as typed. Those of a variable are its words. */
  readonly keys: Path
  /** Empty where nothing is set, and undefined for a list, which no option takes. */
  readonly value: string | undefined
  readonly isVariable: boolean
  readonly file: string | undefined
}

/** What to say about an entry that sets nothing. Only an error stops start-up. */
export interface Finding {
  readonly level: "error" | "warning"
  readonly file?: string | undefined
  readonly path: Path
  readonly message: string
}

/** These end the walk through a provider that never ends, or a file whose aliases multiply. */
const MAX_DEPTH = 16
const MAX_OTHER_KEYS = 20_000
const MAX_LIST_ITEMS = 20

type Reading<A> = Effect.Effect<A, ConfigProvider.SourceError>

/** The keys that may come next under the dependency's name, in every spelling. */
const expectedAfter = ({ settings }: Target, keys: Path): Array<string> =>
  [...new Set(
    settings.flatMap(({ path }) => joined(path.slice(0, keys.length)) === joined(keys) ? path[keys.length] ?? [] : [])
  )]
    .flatMap(spellings)

/** A provider may be a directory or a remote store, so only its variables and what looks like ours are searched. */
const worthSearching = ({ name, settings }: Target, root: string): boolean =>
  isConstantCase(root) || words([root]).includes(words([name])[0]) || isMisspelling(root.split(".")[0], name) ||
  settings.some(({ path }) => canonical(root).startsWith(canonical(path[0])))

/** The dependency's own entries, and those around them that might have been meant for it. */
export const readEntries: (source: Source, target: Target) => Reading<Array<Entry>> = Effect.fnUntraced(
  function*({ file, provider }, target) {
    const entries: Array<Entry> = []
    const seen = new Set<string>()
    let otherKeys = 0

    const add = Effect.fnUntraced(function*(path: ConfigProvider.Path, node: ConfigProvider.Node | undefined) {
      // Only the environment gives the same answer for a path and for its keys joined by "_".
      const isVariable = path.length === 1
        ? isConstantCase(String(path[0]))
        : file === undefined &&
          (yield* Effect.orElseSucceed(provider.load([path.join("_")]), () => undefined)) !== undefined
      const value = node?._tag === "Array" && !isVariable ? undefined : unquote(node?.value ?? "").trim()
      const keys = path.flatMap((key) => String(key).split(isVariable ? /[._]/ : "."))
      if (!isVariable || value !== "") entries.push({ keys, value, isVariable, file })
    })

    const visit: (path: ConfigProvider.Path, isListed: boolean) => Reading<void> = Effect.fnUntraced(
      function*(path, isListed) {
        const id = JSON.stringify(path)
        if (seen.has(id) || path.length > MAX_DEPTH || isComment(String(path.at(-1)))) return
        seen.add(id)
        const own = after(target.name, path.flatMap((key) => String(key).split(".")))
        if (own === undefined && ++otherKeys > MAX_OTHER_KEYS) return
        const node = yield* provider.load(path)
        // An empty variable is listed too, and cannot be told from an empty key.
        if (node === undefined && (!isListed || file === undefined)) return
        const listed = node?._tag === "Record" ? [...node.keys] : []
        if (listed.length === 0 || node?.value !== undefined) yield* add(path, node)
        for (const key of listed) yield* visit([...path, key], true)
        for (let i = 0; node?._tag === "Array" && i < Math.min(node.length, MAX_LIST_ITEMS); i++) {
          if ((yield* provider.load([...path, i]))?._tag === "Record") yield* visit([...path, i], false)
        }
        // A provider that falls back to another lists only its own keys, so the known ones are asked for by name.
        if (own === undefined || file !== undefined || node?._tag !== "Record") return
        for (const key of expectedAfter(target, own)) yield* visit([...path, key], false)
      }
    )

    const top = yield* provider.load([])
    const roots = top?._tag === "Record" ? [...top.keys] : []
    const names = [...spellings(target.name), envName([target.name])]
    for (const root of roots) if (after(target.name, root.split(".")) !== undefined) yield* visit([root], true)
    for (const root of names) yield* visit([root], false)
    // What cannot be read of the application's own keys is the application's concern.
    for (const root of roots) {
      const paths = file !== undefined || worthSearching(target, root) ? [[root]] : names.map((name) => [root, name])
      for (const path of paths) yield* Effect.ignore(visit(path, path.length === 1))
    }
    // A name of several words is reached both as one key and word by word.
    return [...new Map(entries.map((entry) => [JSON.stringify(entry), entry])).values()]
  }
)

/** How the user would search for these keys of `entry`. */
export const label = ({ isVariable }: Entry, keys: Path): string =>
  isVariable ? keys.join("_").toUpperCase() : keys.join(".")
