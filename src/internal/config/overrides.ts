import type * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Checked } from "../dependency/assemble.ts"
import { decode, type Problem } from "../options/check.ts"
import { merge } from "../options/merge.ts"
import * as schemas from "../options/policies.ts"
import { canonical, closest, editDistance, unknownKey } from "../options/suggest.ts"
import { type Path, settablePaths } from "./paths.ts"
import { type Entry, envName, readEntries } from "./read.ts"

const NOT_POLICIES = ["description", "idempotent", "isFailure"]

/** A policy that the code lacks would raise errors that the code's types do not have. */
export const strayPolicies = (base: Checked, keys: ReadonlyArray<string>): Array<Problem> =>
  keys.filter((key) => key in schemas.dependency.fields && !NOT_POLICIES.includes(key))
    .filter((key) => base[key as keyof Checked] === undefined)
    .map((key) => ({ path: [key], message: `the dependency has no ${key} in its code, so none can be set here` }))

const nest = (path: Path, value: unknown): unknown => path.reduceRight((inner, key) => ({ [key]: inner }), value)

/** Blames the first key that leads nowhere. */
const unknownInFile = (keys: Path, known: ReadonlyArray<Path>): Problem => {
  const typed = keys.flatMap((key) => key.split("."))
  for (let depth = 0; depth < typed.length; depth++) {
    const choices = [...new Set(known.flatMap((path) => path.slice(depth, depth + 1)))]
    const matching = known.filter((path) => path.length > depth && canonical(path[depth]) === canonical(typed[depth]))
    if (matching.length === 0) return { path: typed.slice(0, depth + 1), message: unknownKey(typed[depth], choices) }
    known = matching
  }
  const choices = new Set(known.map((path) => path[typed.length]))
  return { path: typed, message: `expected keys under it (${[...choices].join(", ")}), got a single value` }
}

/** Other variables share the prefix, such as `DELIVERY_URL`, so only what looks like a setting is a mistake. */
const unknownInEnv = (name: string, keys: Path, known: ReadonlyArray<Path>): Array<Problem> => {
  const typed = keys.join("_")
  const names = known.map(envName)
  const section = known.find((path) => path.length > 1 && canonical(typed).startsWith(canonical(path[0])))?.[0]
  // DELIVERY_EU_TIMEOUT is a setting of the dependency "delivery-eu".
  const ofAnother = names.some((known) => typed.endsWith(`_${known}`))
  const meant = closest(typed, names)
  if (section === undefined && (ofAnother || meant === undefined)) return []
  const allowed = known.filter(([first]) => first === section).map(envName)
  const prefix = envName([name])
  const message = meant === undefined
    ? `unknown key. Allowed after ${prefix}_: ${allowed.join(", ")}`
    : `unknown key; did you mean ${prefix}_${meant}?`
  return [{ path: [`${prefix}_${typed}`], message }]
}

/** The name of every dependency that this process declares, in canonical form. */
export const declaredNames: Set<string> = new Set()

/** Sections one slip away from `name`. A file may serve several programs, so "db1" is no mistake for "db2". */
const misspelt = (name: string, sections: Iterable<string>): Array<Problem> =>
  [...sections]
    .filter((key) => name.length > 4 && key !== key.toUpperCase() && !/\d/.test(key + name))
    .filter((key) => !declaredNames.has(canonical(key)) && editDistance(canonical(key), canonical(name)) === 1)
    .map((key) => ({ path: [key], message: `unknown key; did you mean ${JSON.stringify(name)}?` }))

/** The code's options under what the provider says, or everything that is wrong with that. */
export const configure = (
  provider: ConfigProvider.ConfigProvider,
  name: string,
  base: Checked
): Effect.Effect<Result.Result<Checked, Array<Problem>>, ConfigProvider.SourceError> => {
  const known = settablePaths(base)
  const byKey = new Map(known.map((path) => [canonical(path.join("")), path]))
  return Effect.zipWith(readEntries(provider, name, known), provider.load([]), (entries, top) => {
    const problems = top?._tag === "Record" && entries.every(({ fromEnv }) => fromEnv) ? misspelt(name, top.keys) : []
    const settings = new Map<string, Entry>()
    let options: unknown = base
    for (const entry of entries) {
      const { fromEnv, keys, value } = entry
      const path = byKey.get(canonical(keys.join("")))
      if (path === undefined) {
        problems.push(...fromEnv ? unknownInEnv(name, keys, known) : [unknownInFile(keys, known)])
        continue
      }
      const stray = strayPolicies(base, path.slice(0, 1))
      // A window is by calls or by duration, so the two are one setting.
      const setting = (path[1] === "window" ? path.slice(0, 2) : path).join(".")
      const rival = settings.get(setting)
      if (stray.length > 0) problems.push(...stray)
      else if (value === undefined) problems.push({ path, message: "expected a single value, got a list" })
      else if (rival?.fromEnv === fromEnv && rival.value !== value) {
        problems.push({ path: [setting], message: `is set twice, to "${rival.value}" and to "${value}"` })
      } else options = merge(options, nest(path, value))
      settings.set(setting, entry)
    }
    const decoded = decode(schemas.dependency, options)
    if (Result.isFailure(decoded)) {
      for (const { message, path } of decoded.failure) {
        const entry = settings.get(path.join(".")) ?? settings.get(path.slice(0, -1).join("."))
        const source = entry?.fromEnv === true ? ` (from ${[envName([name]), ...entry.keys].join("_")})` : ""
        problems.push({ path, message: message + source })
      }
    }
    const distinct = new Map(problems.map((problem) => [`${problem.path.join(".")} ${problem.message}`, problem]))
    return distinct.size === 0 ? decoded : Result.fail([...distinct.values()])
  })
}
