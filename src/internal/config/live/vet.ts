import * as Formatter from "effect/Formatter"
import type { Problem } from "../../options/check.ts"
import { unknownKey } from "../../options/suggest.ts"
import { ambiguity, needsUnit, notInCode } from "../apply.ts"
import { type Path, startsWith, type Target } from "../settings.ts"
import { type Assignment, isScalar, type Source } from "./Change.ts"

/** What is wrong with a value whatever option it is for. */
export const problemOfForm = ({ path, value }: Assignment): Problem | undefined => {
  if (path.length === 0) return { path, message: `expected an object of options, got ${Formatter.format(value)}` }
  if (isScalar(value)) return undefined
  const got = typeof value === "function" ? "a function" : Formatter.format(value).slice(0, 100)
  return { path, message: `expected a number, a duration, text, true or false, got ${got}` }
}

const choicesUnder = ({ settings }: Target, path: Path): Array<string> => [
  ...new Set(
    settings.flatMap((setting) =>
      setting.kind !== "code" && startsWith(setting.path, path) ? setting.path[path.length] ?? [] : []
    )
  )
]

/** What is wrong with a value that the Schema would let through, such as one for a partition that the code lacks. */
export const problemOf = (target: Target, assignment: Assignment, source: Source): Problem | undefined => {
  const { path, value } = assignment
  if (path.length === 0) return problemOfForm(assignment)
  const above = target.settings.find((setting) => setting.kind === "code" && startsWith(path, setting.path))
  if (above !== undefined) return { path: above.path, message: "can be set only in code" }
  const depth = path.findIndex((key, i) => !choicesUnder(target, path.slice(0, i)).includes(key))
  if (depth >= 0) {
    return {
      path: path.slice(0, depth + 1),
      message: unknownKey(path[depth], choicesUnder(target, path.slice(0, depth)))
    }
  }
  const below = target.settings.filter((setting) => startsWith(setting.path, path))
  if (!below[0].available) return notInCode(path[0])
  const setting = below.find((each) => each.path.length === path.length)
  if (setting === undefined) {
    return { path, message: `expected keys under it (${choicesUnder(target, path).join(", ")})` }
  }
  // In code a number is milliseconds, but an operator's comes from a form or from JSON.
  if (source === "control" && setting.kind === "duration" && typeof value === "number") return needsUnit(path, value)
  return typeof value === "string" ? ambiguity(setting, value) : problemOfForm(assignment)
}
