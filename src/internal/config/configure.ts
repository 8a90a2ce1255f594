import type * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { line, type Problem } from "../options/check.ts"
import { applyOverrides, type Configured, type Override } from "./apply.ts"
import { findMisplaced } from "./misplaced.ts"
import { after, declaredLength, words } from "./names.ts"
import { type Entry, type Finding, label, readEntries } from "./read.ts"
import { makeTarget, type Setting, type Target } from "./settings.ts"
import { type Source, sourcesOf } from "./sources.ts"
import { judgeUnknownKey } from "./unknownKeys.ts"

const settingOf = (target: Target, { isVariable, keys, value }: Entry): Setting | undefined => {
  const own = after(target.name, keys)
  const setting = target.find(own ?? after(target.name, words(keys)) ?? [])
  if (setting === undefined || setting.kind === "code") return undefined
  // `delivery_bulkhead_limit` in a file can only be ours, but `deliveryTimeout` may be the application's.
  if (own === undefined && setting.path.length === 1) return undefined
  // So may DELIVERY_DEADLINE=friday, if the dependency has no deadline.
  return isVariable && !setting.available && !setting.accepts(value) ? undefined : setting
}

const toProblem = ({ file, message, path }: Finding): Problem => ({
  path,
  message: file === undefined ? message : `${message} (from ${file})`
})

/** Every dependency reads the same provider, and would repeat the same warnings. */
const warned = new WeakMap<ConfigProvider.ConfigProvider, Set<string>>()

const warnOnce = Effect.fnUntraced(function*(provider: ConfigProvider.ConfigProvider, warnings: Array<Finding>) {
  const keys = warned.get(provider) ?? new Set()
  warned.set(provider, keys)
  for (const warning of warnings) {
    const key = [warning.file, ...warning.path].join()
    if (keys.has(key)) continue
    keys.add(key)
    yield* Effect.logWarning(`Ignored configuration ${line(toProblem(warning))}`)
  }
})

/** The options in the code, `base`, under what the provider says, or everything that is wrong with that. */
export const configure: <A>(
  provider: ConfigProvider.ConfigProvider,
  name: string,
  schema: Schema.Codec<A, unknown>,
  base: A,
  sources?: ReadonlyArray<Source>
) => Effect.Effect<Result.Result<Configured<A>, Array<Problem>>, ConfigProvider.SourceError> = Effect.fnUntraced(
  function*(provider, name, schema, base, sources = sourcesOf(provider)) {
    const target = makeTarget(name, schema, base)
    const entries: Array<Entry> = []
    const overrides: Array<Override> = []
    const others: Array<Entry> = []
    const findings: Array<Finding> = []
    for (const [index, source] of sources.entries()) {
      const { file, whole } = source
      for (const entry of yield* readEntries(source, target)) {
        entries.push(entry)
        const setting = settingOf(target, entry)
        const own = after(name, entry.keys)
        if (setting !== undefined) {
          // Where one provider joins the environment and something else, the environment goes on top.
          const rank = 2 * index + Number(entry.isVariable && file === undefined)
          if (entry.value !== "") overrides.push({ setting, entry, rank })
        } else if (own === undefined) others.push(entry)
        // DELIVERY_EU_TIMEOUT is not ours if "delivery-eu" is declared too.
        else if (declaredLength(entry.keys) <= entry.keys.length - own.length) {
          const finding = judgeUnknownKey(target, entry, own)
          if (finding !== undefined) findings.push({ ...finding, file })
          else if (entry.isVariable) others.push(entry)
        }
      }
      for (const entry of whole === undefined ? [] : yield* readEntries({ provider: whole, file }, target)) {
        if (settingOf(target, entry) === undefined) continue
        findings.push({ level: "warning", path: [label(entry, entry.keys)], message: "is outside the `section`", file })
      }
    }
    findings.push(...findMisplaced(target, others, entries))
    const result = applyOverrides(schema, base, overrides)
    const problems = [
      ...findings.filter(({ level }) => level === "error").map(toProblem),
      ...Result.isFailure(result) ? result.failure : []
    ]
    if (problems.length > 0) return Result.fail([...new Map(problems.map((each) => [line(each), each])).values()])
    yield* warnOnce(provider, findings)
    return result
  }
)
