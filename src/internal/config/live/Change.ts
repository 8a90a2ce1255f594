import * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import { isPlain, merge } from "../../options/merge.ts"
import { parseMillis } from "../../options/parse.ts"
import type { Path } from "../settings.ts"

/** Where a value comes from, lowest first. `"provider"` is a `ConfigProvider` that is neither of those beside it. */
export const SOURCES = ["default", "code", "file", "provider", "environment", "update", "control", "resize"] as const

export type Source = typeof SOURCES[number]

/** The value of one option, as it was given. */
export interface Assignment {
  readonly path: Path
  readonly value: unknown
}

/** Values that were given together, and so hold together or not at all. */
export interface Change {
  readonly source: Source
  readonly values: ReadonlyArray<Assignment>
  /** On the clock of whoever keeps the change. */
  readonly expiresAt?: number | undefined
}

/** Deeper than any option, and an end to an object that contains itself. */
const MAX_DEPTH = 8

/** At the top level, any other object is a policy's options, and a guard may well have one named `seconds`. */
const TOP_LEVEL_DURATIONS = ["timeout", "deadline", "drain", "stuckAfter"]

const UNIT = /^(weeks|days|hours|minutes|(milli|micro|nano)?seconds)$/

const isDuration = (value: unknown, path: Path): boolean =>
  isPlain(value)
    ? (path.length > 1 || TOP_LEVEL_DURATIONS.includes(path[0])) && Object.keys(value).every((key) => UNIT.test(key))
    : Duration.isDuration(value) || typeof value === "bigint" || Array.isArray(value)

/**
 * Each value in `patch`, in a form that JSON keeps. It needs no Schema, as a process may change what only others run.
 * Only a key at the top level is split at its dots, as a partition's name may have some.
 */
export const assignmentsOf = (patch: unknown, path: Path = []): Array<Assignment> => {
  const millis = isDuration(patch, path) ? parseMillis(patch) : undefined
  if (millis !== undefined) return [{ path, value: millis === Infinity ? "Infinity" : `${millis}ms` }]
  if (isPlain(patch) && path.length < MAX_DEPTH) {
    return Object.entries(patch).flatMap(([key, value]) =>
      value === undefined ? [] : assignmentsOf(value, path.length === 0 ? key.split(".") : [...path, key])
    )
  }
  return [{ path, value: typeof patch === "number" && !Number.isFinite(patch) ? String(patch) : patch }]
}

export const isScalar = (value: unknown): value is string | number | boolean =>
  Predicate.isString(value) || Predicate.isNumber(value) || Predicate.isBoolean(value)

const patchOf = (values: ReadonlyArray<Assignment>, depth: number = 0): unknown => {
  const whole = values.find(({ path }) => path.length === depth)
  return whole !== undefined ? whole.value : Object.fromEntries(
    [...new Set(values.map(({ path }) => path[depth]))]
      .map((key) => [key, patchOf(values.filter(({ path }) => path[depth] === key), depth + 1)])
  )
}

/** `base` under each of the changes in turn. */
export const underChanges = (base: unknown, changes: ReadonlyArray<Pick<Change, "values">>): unknown =>
  changes.reduce((options, { values }) => merge(options, patchOf(values)), base)

/** The changes without their values for these options. One that has none left goes. */
export const without = <C extends Pick<Change, "values">>(
  changes: ReadonlyArray<C>,
  options: ReadonlyArray<Pick<Assignment, "path">>
): Array<C> => {
  const paths = new Set(options.map(({ path }) => JSON.stringify(path)))
  return changes
    .map((change) => ({ ...change, values: change.values.filter(({ path }) => !paths.has(JSON.stringify(path))) }))
    .filter(({ values }) => values.length > 0)
}

/** A newer value replaces an older one for good, so there are never more changes than options. */
export const withChange = <C extends Pick<Change, "values">>(changes: ReadonlyArray<C>, change: C): Array<C> =>
  change.values.length === 0 ? [...changes] : [...without(changes, change.values), change]
