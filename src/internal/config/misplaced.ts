import { canonical, isMisspelling } from "../options/suggest.ts"
import { after, declaredLength, declaredNames, envName, words } from "./names.ts"
import { type Entry, type Finding, label } from "./read.ts"
import { joined, type Path, type Setting, type Target } from "./settings.ts"

// Settings of ours that are not under a dependency's name. Files and environments also serve the application and other
// programs, so it is an error only where both the place and the contents point to this dependency.

/** An entry that ends in a setting, and the keys that stand where the dependency's name should. */
interface Match {
  readonly entry: Entry
  readonly section: Path
  readonly setting: Setting
}

const matchOf = (target: Target, entry: Entry): Match | undefined => {
  for (let i = 0; i < entry.keys.length && entry.value !== ""; i++) {
    const setting = target.find(entry.keys.slice(i))
    if (setting === undefined) continue
    // One word such as `description` says nothing. `timeout` does, with a duration for its value.
    const tells = setting.path.length > 1 || (setting.kind === "duration" && setting.accepts(entry.value))
    return tells ? { entry, section: entry.keys.slice(0, i), setting } : undefined
  }
  return undefined
}

/** Whether one name is the other with further words, as "delivery-api" is for "delivery". */
const sharesWords = (a: Path, b: Path): boolean => {
  const [x, y] = [`_${envName(a)}_`, `_${envName(b)}_`]
  return x.includes(y) || y.includes(x)
}

const judgeMatch = (target: Target, match: Match, entries: ReadonlyArray<Entry>): Finding | undefined => {
  const { entry, section, setting } = match
  const { name } = target
  const path = [label(entry, section.length === 0 || entry.isVariable ? entry.keys : section)]
  const finding = (isError: boolean, message: string): Finding => ({
    level: isError ? "error" : "warning",
    path,
    message
  })
  // `bulkhead.limit` is ours wherever it is. `timeout` is a common word, and ours only if all that is beside it is too.
  const distinctive = setting.path.length > 1
  const ours = (distinctive && setting.available) || entries.every((other) => {
    const rest = section.length > 0 ? after(section.join(""), other.keys) : other.keys
    return rest === undefined || other.isVariable !== entry.isVariable || target.find(rest) !== undefined
  })
  const variable = `${envName([name])}_${envName(setting.path)}`
  const meant = `did you mean ${entry.isVariable ? variable : JSON.stringify(name)}?`

  if (section.length === 0) {
    if (entry.isVariable) return distinctive ? finding(false, `names no dependency; ${meant}`) : undefined
    const fix = "put it under a dependency's name, or move the dependencies to one `section` of the file"
    return distinctive || entry.file !== undefined
      ? finding(ours && setting.available, `is at the top level; ${fix}`)
      : undefined
  }
  const depth = section.findIndex((_, i) => i > 0 && after(name, section.slice(i))?.length === 0)
  if (depth > 0 && !entry.isVariable) {
    const outer = JSON.stringify(section.slice(0, depth).join("."))
    return finding(ours, `is not at the top level; move it there, or give ConfigFile.layer { section: ${outer} }`)
  }
  const typed = entry.isVariable ? joined(section) : section.at(-1)!
  if (isMisspelling(typed, name) || isMisspelling(joined(section), name)) {
    // A different first letter more often makes another word, as with "oauth" and "auth".
    return finding(ours && (distinctive || canonical(typed)[0] === canonical(name)[0]), `unknown key; ${meant}`)
  }
  if (sharesWords(section, [name]) && (distinctive || !entry.isVariable)) {
    // Beside the dependency's own settings, "delivery-eu" is another program's dependency.
    const hasOwn = entries.some(({ isVariable, keys }) => {
      const rest = after(name, keys)
      return rest !== undefined && (!isVariable || (entry.isVariable && target.find(rest) !== undefined))
    })
    const fix = `If it is another program's, give ${JSON.stringify(name)} ${
      entry.isVariable ? "a setting" : "a section"
    } of its own`
    return finding(ours && !hasOwn, `unknown key; ${meant}${hasOwn ? "" : ` ${fix}`}`)
  }
  return distinctive ? finding(false, "names no dependency of this program") : undefined
}

/** `entries` are all that were read, from every source. `others` are those that do not set anything of `target`. */
export const findMisplaced = (
  target: Target,
  others: ReadonlyArray<Entry>,
  entries: ReadonlyArray<Entry>
): Array<Finding> => {
  const { name } = target
  const emptySections = entries.flatMap(({ keys, value }) => value === "" ? [after(name, keys)] : [])
    .filter((keys) => keys !== undefined)
  const judge = (entry: Entry): Finding | undefined => {
    const { isVariable, keys } = entry
    const path = [label(entry, keys)]
    const parent = isVariable
      ? undefined
      : emptySections.find((empty) => target.find([...empty, ...keys])?.accepts(entry.value))
    if (parent !== undefined && matchOf(target, { ...entry, keys: [...parent, ...keys] }) !== undefined) {
      return { level: "error", path, message: `is at the top level; indent it under ${[name, ...parent].join(".")}` }
    }
    const match = matchOf(target, entry)
    if (match !== undefined) {
      return declaredNames.has(joined(match.section)) ? undefined : judgeMatch(target, match, entries)
    }
    // Another dependency checks the keys of its own section.
    if (isVariable || declaredLength(keys) > 0) return undefined
    const run = target.find(after(name, words(keys)) ?? [])
    const meant = run !== undefined ? [name, ...run.path].join(".") : isMisspelling(keys[0], name) ? name : undefined
    return meant === undefined
      ? undefined
      : { level: "warning", path: [keys[0]], message: `unknown key; did you mean "${meant}"?` }
  }
  return others.flatMap((entry) => {
    const finding = judge(entry)
    return finding === undefined ? [] : [{ ...finding, file: entry.file }]
  })
}
