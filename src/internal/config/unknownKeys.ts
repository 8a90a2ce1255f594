import { canonical, closest, isMisspelling, unknownKey } from "../options/suggest.ts"
import { envName, words } from "./names.ts"
import { type Entry, type Finding, label } from "./read.ts"
import { joined, type Path, type Setting, startsWith, type Target } from "./settings.ts"

// Keys under a dependency's name that are no setting. The application may keep its own there, such as `url`, so only
// what looks like one of ours is an error.

const settable = ({ settings }: Target): Array<Setting> => settings.filter(({ kind }) => kind !== "code")

/** A setting that `keys` name with some of its path left out, as `bulkhead.size` names `bulkhead.queue.size`. */
const abbreviated = (target: Target, keys: Path, value: string | undefined): Setting | undefined =>
  settable(target).find(({ accepts, available, path }) =>
    available &&
    path.some((_, i) => i > 0 && [joined(path.slice(i)), joined([path[0], ...path.slice(i)])].includes(joined(keys))) &&
    accepts(value)
  )

const inVariable = (target: Target, entry: Entry, keys: Path): Finding | undefined => {
  const all = settable(target)
  const typed = keys.map((key) => key.toUpperCase())
  const prefix = envName([target.name])
  const path = [label(entry, entry.keys)]
  const policy = target.settings.find(({ path }) => startsWith(typed, words([path[0]])))
  // DELIVERY_RETRIES may be the application's, but is more likely meant for `retry`.
  const near = policy ?? all.find(({ available, path }) => available && isMisspelling(joined(keys), path[0]))
  const short = abbreviated(target, keys, entry.value)
  // A further word makes a name of its own, as in DELIVERY_TIMEOUT_MS and DELIVERY_EU_TIMEOUT.
  const misspelt = all.filter(({ path }) =>
    !`_${typed.join("_")}_`.includes(`_${envName(path)}_`) && isMisspelling(joined(keys), joined(path))
  )
  const meant = closest(joined(keys), misspelt.map(({ path }) => envName(path))) ?? (short && envName(short.path))
  if (meant !== undefined) {
    // DELIVERY_HEADLINE=Sale is no deadline.
    const fits = misspelt.some(({ accepts, path }) => path.length > 1 || accepts(entry.value))
    const level = fits || (short !== undefined && policy !== undefined) ? "error" : "warning"
    return { level, path, message: `unknown key; did you mean ${prefix}_${meant}?` }
  }
  if (near === undefined) return undefined
  const allowed = all.filter(({ path }) => path[0] === near.path[0]).map(({ path }) => envName(path))
  const isGroup = all.some(({ available, path }) => available && startsWith(words(path), typed))
  const message = `unknown key. Allowed after ${prefix}_: ${allowed.join(", ") || "none that starts so"}`
  return { level: isGroup ? "error" : "warning", path, message }
}

/** For a key straight under the dependency's name. */
const looksLikeOurs = (target: Target, keys: Path, value: string | undefined, choices: Path): boolean =>
  target.settings.some(({ available, path: [first] }) =>
    available && !startsWith(words([keys[0]]), words([first])) && isMisspelling(keys[0], first)
  ) ||
  // A policy under another name, as in `circuitBreaker.failureRate`.
  target.settings.some(({ path }) => path.length > 1 && joined(keys).endsWith(joined(path))) ||
  // `{ timeout:5s }` in YAML is one key.
  choices.includes(keys[0].split(/[:=]/)[0].trim())

/** Blames the first key that leads nowhere. */
const inSection = (target: Target, { value }: Entry, keys: Path): Finding | undefined => {
  let known = target.settings
  const choicesAt = (depth: number): Array<string> => [
    ...new Set(known.flatMap(({ kind, path }) => kind === "code" ? [] : path[depth] ?? []))
  ]
  for (let depth = 0; depth < keys.length; depth++) {
    const matching = known.filter(({ path }) =>
      path.length > depth && canonical(path[depth]) === canonical(keys[depth])
    )
    const code = matching.find(({ kind, path }) => kind === "code" && path.length === depth + 1)
    if (code !== undefined) return { level: "error", path: code.path, message: "can be set only in code" }
    if (matching.length === 0) {
      const path = keys.slice(0, depth + 1)
      const short = abbreviated(target, keys, value)
      if (short !== undefined) {
        // A lone `max` or `size` is too far from its policy to be surely ours.
        const level = keys.length > 1 || short.path.length === 2 ? "error" : "warning"
        return { level, path: keys, message: `unknown key; did you mean "${short.path.join(".")}"?` }
      }
      const choices = choicesAt(depth)
      const level = depth > 0 || looksLikeOurs(target, keys, value, choices) ? "error" : "warning"
      return { level, path, message: unknownKey(keys[depth], choices) }
    }
    known = matching
  }
  if (value === "") return undefined
  const choices = choicesAt(keys.length)
  // Without a space after its colon, `timeout:5s` in YAML is the value of the key above it.
  const ours = keys.length > 0 || choices.some((choice) => canonical(value ?? "").startsWith(canonical(choice)))
  // The application's own value may be a secret.
  const got = value === undefined ? "a list" : ours ? JSON.stringify(value) : "a single value"
  return {
    level: ours ? "error" : "warning",
    path: keys.length > 0 ? keys : [target.name],
    message: `expected keys under it (${choices.join(", ")}), got ${got}`
  }
}

/** `keys` are those of `entry` that follow the dependency's name. */
export const judgeUnknownKey = (target: Target, entry: Entry, keys: Path): Finding | undefined =>
  !entry.isVariable ? inSection(target, entry, keys) : keys.length > 0 ? inVariable(target, entry, keys) : undefined
