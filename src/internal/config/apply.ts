import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { decode, type Problem } from "../options/check.ts"
import { merge } from "../options/merge.ts"
import { parseNumber } from "../options/parse.ts"
import { type Change, underChanges } from "./live/Change.ts"
import { type Entry, label } from "./read.ts"
import type { Path, Setting } from "./settings.ts"

export interface Override {
  readonly setting: Setting
  readonly entry: Entry
  /** A higher rank replaces a lower one. Two values of one rank for a setting are a mistake. */
  readonly rank: number
}

/** Below this, a bare number is as likely to be seconds as milliseconds. */
const MIN_BARE_MILLIS = 100

/** A policy that the code lacks would raise errors that the code's types do not have. */
export const notInCode = (policy: string): Problem => ({
  path: [policy],
  message: `the dependency has no ${policy} in its code, so none can be set here`
})

const nest = (path: Path, value: unknown): unknown => path.reduceRight((inner, key) => ({ [key]: inner }), value)

const leaves = (tree: unknown): Array<unknown> =>
  Predicate.isObject(tree) ? Object.values(tree).flatMap(leaves) : [tree]

const withOrigin = ({ message, path }: Problem, entry: Entry | undefined): Problem => {
  const origin = entry?.file ?? (entry?.isVariable === true ? label(entry, entry.keys) : undefined)
  return { path, message: origin === undefined ? message : `${message} (from ${origin})` }
}

/** For the value of a duration. */
export const needsUnit = (path: Path, value: unknown): Problem | undefined => {
  const bare = parseNumber(value) ?? 0
  return bare > 0 && bare < MIN_BARE_MILLIS
    ? { path, message: `"${String(value)}" needs a unit; write "${bare}s" for seconds or "${bare}ms" for milliseconds` }
    : undefined
}

/** What is wrong with text that the option would take, but perhaps not as it was meant. */
export const ambiguity = ({ accepts, kind, path }: Setting, value: string): Problem | undefined => {
  const thousands = /^[1-9]\d{0,2}\.\d{3}$/.test(value) ? value.replace(".", "") : undefined
  if (thousands !== undefined && kind !== "duration" && accepts(thousands)) {
    return { path, message: `"${value}" is ambiguous; write ${thousands} or ${Number(value)}` }
  }
  return kind === "duration" ? needsUnit(path, value) : undefined
}

const problemOf = ({ entry: { value }, setting }: Override): Problem | undefined => {
  const { available, path } = setting
  if (!available) return notInCode(path[0])
  return value === undefined ? { path, message: "expected a single value, got a list" } : ambiguity(setting, value)
}

/**
 * Values that one of the same rank pushes out. Merging their positions finds every such pair: two spellings, a short
 * and a long form, a window by calls and by duration.
 */
const conflicts = (overrides: ReadonlyArray<Override>): Array<Problem> => {
  let positions: unknown = {}
  return overrides.flatMap(({ entry, rank, setting: { path } }, position) => {
    const before = leaves(positions)
    positions = merge(positions, nest(path, position))
    const kept = leaves(positions)
    return before.filter((other) => !kept.includes(other)).map((other) => overrides[other as number])
      .filter((rival) => rival.rank === rank && (rival.entry.value !== entry.value || rival.setting.path !== path))
      .map((rival) => {
        const shared = path.filter((key, i) => rival.setting.path[i] === key)
        const keys = [rival.entry, entry].map((each) => label(each, each.keys)).join(" and ")
        const message = `is set twice, to "${rival.entry.value}" and to "${entry.value}"; keep one of ${keys}`
        return entry.isVariable ? { path: shared, message } : withOrigin({ path: shared, message }, entry)
      })
  })
}

const changeOf = ({ entry: { file, isVariable, value }, setting: { path } }: Override): Change => ({
  source: file !== undefined ? "file" : isVariable ? "environment" : "provider",
  values: [{ path, value }]
})

export interface Configured<A> {
  readonly options: A
  /** What made them of those in the code, lowest first. */
  readonly changes: ReadonlyArray<Change>
}

/** `base` under the overrides, checked, or everything that is wrong with them. */
export const applyOverrides = <A>(
  schema: Schema.Codec<A, unknown>,
  base: A,
  overrides: ReadonlyArray<Override>
): Result.Result<Configured<A>, Array<Problem>> => {
  const problems: Array<Problem> = []
  const sound: Array<Override> = []
  for (const override of [...overrides].sort((a, b) => a.rank - b.rank)) {
    const problem = problemOf(override)
    if (problem === undefined) sound.push(override)
    else problems.push(withOrigin(problem, override.entry))
  }
  problems.push(...conflicts(sound))
  const changes = sound.map(changeOf)
  const decoded = decode(schema, underChanges(base, changes))
  const entries = new Map(sound.map(({ entry, setting }) => [setting.path.join("."), entry]))
  for (const problem of Result.isFailure(decoded) ? decoded.failure : []) {
    problems.push(
      withOrigin(problem, entries.get(problem.path.join(".")) ?? entries.get(problem.path.slice(0, -1).join(".")))
    )
  }
  return problems.length === 0 ? Result.map(decoded, (options) => ({ options, changes })) : Result.fail(problems)
}
