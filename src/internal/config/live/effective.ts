import * as Schema from "effect/Schema"
import { isPlain, merge, valueAt } from "../../options/merge.ts"
import { formatMillis } from "../../runtime/clock.ts"
import type { Setting, Target } from "../settings.ts"
import { type Change, isScalar, SOURCES, underChanges } from "./Change.ts"

export const OptionStatus = Schema.Struct({
  /** Such as `"bulkhead.queue.maxWait"`. */
  path: Schema.String,
  /** A duration is text, such as `"1s 500ms"`. */
  value: Schema.Union([Schema.String, Schema.Finite, Schema.Boolean]),
  source: Schema.Literals(SOURCES),
  /** For a value of `Control`'s that expires. */
  expiresInMillis: Schema.optionalKey(Schema.Finite)
})

/** An option as it is in force. */
export interface Effective extends Omit<typeof OptionStatus.Type, "expiresInMillis"> {
  readonly expiresAt?: number | undefined
}

/** Stands in for a value. Merged as values are, it ends up wherever its change has the last word. */
class Origin {
  readonly change: Change
  constructor(change: Change) {
    this.change = change
  }
}

const shown = ({ kind }: Setting, value: unknown): Effective["value"] => {
  if (!isScalar(value)) return "(code)"
  if (typeof value !== "number") return value
  return !Number.isFinite(value) ? String(value) : kind === "duration" ? formatMillis(value) : value
}

/** Every option that has a value in `options`, which is `base` under `changes`, or else in `defaults`. */
export const effectiveOptions = (
  target: Target,
  { base, defaults, options }: { readonly base: unknown; readonly defaults: unknown; readonly options: unknown },
  changes: ReadonlyArray<Change>
): Array<Effective> => {
  const origins = underChanges(
    base,
    changes.map((change) => ({ values: change.values.map(({ path }) => ({ path, value: new Origin(change) })) }))
  )
  const all = merge(defaults, options)
  return target.settings.filter(({ available, kind }) => available && kind !== "code").flatMap(
    (setting): Array<Effective> => {
      const value = valueAt(all, setting.path)
      if (value === undefined || isPlain(value)) return []
      // A Schedule or a shared budget has fields of its own, which are no options.
      if (!isPlain(valueAt(all, setting.path.slice(0, -1)))) return []
      const origin = valueAt(origins, setting.path)
      const { expiresAt, source } = origin instanceof Origin
        ? origin.change
        : { source: origin === undefined ? "default" as const : "code" as const, expiresAt: undefined }
      return [{ path: setting.path.join("."), value: shown(setting, value), source, expiresAt }]
    }
  )
}

/** A value takes a moment to come from the store, and an hour should still read as one. */
const rounded = (millis: number): number => millis > 10_000 ? Math.round(millis / 1000) * 1000 : millis

const describe = (option: Effective | undefined, now: number): string => {
  if (option === undefined) return "unset"
  const { expiresAt = -Infinity, source, value } = option
  const lasting = expiresAt > now ? `, for ${formatMillis(rounded(expiresAt - now))}` : ""
  // Quoted, so that an operator's text cannot pass for a line of the log.
  return `${/^[\w .%-]+$/.test(String(value)) ? value : JSON.stringify(value)} (${source}${lasting})`
}

/** A sentence for each value that is new in `after`, and that a higher source keeps from being in force. */
export const overridden = (
  before: ReadonlyArray<Change>,
  after: ReadonlyArray<Change>,
  effective: ReadonlyArray<Effective>,
  now: number
): Array<string> => {
  const valuesIn = (changes: ReadonlyArray<Change>) =>
    changes.flatMap(({ source, values }) => values.map(({ path, value }) => ({ source, path: path.join("."), value })))
  const known = new Set(valuesIn(before).map((each) => JSON.stringify(each)))
  return valuesIn(after).filter((each) => !known.has(JSON.stringify(each))).flatMap(({ path, source }) => {
    const over = effective.find((option) => option.path === path)
    return over !== undefined && SOURCES.indexOf(over.source) > SOURCES.indexOf(source)
      ? `the new ${path} (${source}) is not in force, as ${describe(over, now)} lies over it`
      : []
  })
}

/** A sentence for each option whose value or source differs. */
export const differences = (
  before: ReadonlyArray<Effective>,
  after: ReadonlyArray<Effective>,
  now: number
): Array<{ readonly path: string; readonly sentence: string }> => {
  const [from, to] = [before, after].map((all) => new Map(all.map((option) => [option.path, option])))
  return [...new Set([...from.keys(), ...to.keys()])].flatMap((path) => {
    const [old, next] = [from.get(path), to.get(path)]
    const isSame = old?.value === next?.value && old?.source === next?.source
    return isSame ? [] : { path, sentence: `${path} changed from ${describe(old, Infinity)} to ${describe(next, now)}` }
  })
}
