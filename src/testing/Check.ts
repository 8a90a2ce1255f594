/**
 * Claims about a simulation's result. Each fails with a message that says what was expected and what happened, so any
 * test runner can show it. A claim about a period without requests fails: it would prove nothing.
 *
 * @module
 */
import * as Data from "effect/Data"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { check } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import { boundFields, type Bounds as CheckedBounds, breaches, hasBound } from "./internal/bounds.ts"
import { seconds } from "./internal/report/text.ts"
import type { Period, Result } from "./Simulation.ts"

/** A claim did not hold. */
export class CheckError extends Data.TaggedError("CheckError")<{ readonly message: string }> {}

/** Give at least one. Latency is that of the requests that succeeded. */
export interface Bounds {
  /** The least share of requests that succeed. Default: 1, so that refusing everyone cannot pass for being fast. */
  readonly successRate?: number | undefined
  readonly p50?: Duration.Input | undefined
  readonly p99?: Duration.Input | undefined
  readonly max?: Duration.Input | undefined
}

/** Whole slices of the run. Default: all of it. */
export interface Range {
  readonly from?: Duration.Input | undefined
  readonly to?: Duration.Input | undefined
}

const quote = JSON.stringify

const failOnProblems = (claim: string, problems: ReadonlyArray<string>): Effect.Effect<void, CheckError> =>
  problems.length === 0
    ? Effect.void
    : Effect.fail(new CheckError({ message: [`Expected ${claim}, but:`, ...problems].join("\n  ") }))

const rangeFields = { from: Schema.optional(F.anyDuration), to: Schema.optional(F.anyDuration) }

const workloadOf = (result: Result): F.Field<string> => F.oneOf(...Object.keys(result.total.workloads))

const during = ({ from, to }: Period): string => `from ${seconds(from)} to ${seconds(to)}`

/** The breaches over the period, and the first slice that has one. */
const problemsIn = (result: Result, period: Period, workload: string, bounds: CheckedBounds): Array<string> => {
  const problems = breaches(period.workloads[workload], bounds)
  const first = result.slices.find(({ from, to, workloads }) =>
    from >= period.from && to <= period.to && workloads[workload].arrived > 0 &&
    breaches(workloads[workload], bounds).length > 0
  )
  return problems.length === 0 || first === undefined ? problems : [...problems, `first seen ${during(first)}`]
}

/** A workload may always be slower than the bounds, so its latency is compared with its own outside the period. */
const slowedDown = (result: Result, { from, to, workloads }: Period, name: string): boolean =>
  [[0, from], [to, result.total.to]].some(([start, end]) =>
    start < end && workloads[name].latencyOfAll.mean >= 2 * result.between(start, end).workloads[name].latencyOfAll.mean
  )

/** A fallback can make a sick workload look well, so a compartment's refusals are evidence too. */
const wasSick = (result: Result, period: Period, name: string, bounds: CheckedBounds): boolean => {
  if (period.compartments[name]?.rejected > 0) return true
  const stats = period.workloads[name]
  if (stats === undefined || stats.arrived === 0) return false
  return stats.successRate < (bounds.successRate ?? 1) ||
    (breaches(stats, bounds).length > 0 && slowedDown(result, period, name))
}

/**
 * The workload kept its bounds over the range. A scenario in which nothing goes wrong shows no containment, so
 * `whileSick` names a compartment that must have refused calls there, or a workload that must have missed the same
 * `successRate`, or broken a latency bound while twice as slow as before or after the range.
 *
 * @example
 * Check.contained(result, { workload: "checkout", whileSick: "delivery", from: "10 seconds", p99: "200 millis" })
 */
export const contained = <W extends string>(
  result: Result<W>,
  options: Bounds & Range & { readonly workload: NoInfer<W>; readonly whileSick?: string | undefined }
): Effect.Effect<void, CheckError> => {
  const suspect = F.oneOf(...Object.keys({ ...result.total.workloads, ...result.total.compartments }))
  const schema = Schema.Struct({
    workload: workloadOf(result),
    whileSick: Schema.optional(suspect),
    ...rangeFields,
    ...boundFields
  })
  return Effect.flatMap(check("Check.contained", schema.check(hasBound), options), (checked) => {
    const { from = 0, to, whileSick, workload, ...bounds } = checked
    const period: Period = result.between(from, to)
    const problems = problemsIn(result, period, workload, bounds)
    if (whileSick !== undefined && !wasSick(result, period, whileSick, bounds)) {
      problems.push(
        `${quote(whileSick)} was not sick then: it neither lost requests nor slowed down past the bounds. ` +
          "A slowdown shows only against the time before `from` or after `to`"
      )
    }
    const cause = whileSick === undefined ? "" : ` while ${quote(whileSick)} was sick`
    return failOnProblems(`${quote(workload)} to stay within its bounds${cause} ${during(period)}`, problems)
  })
}

/**
 * From `by` to the end of the run, the workload kept its bounds, taken together and in the first slice with requests.
 *
 * @example
 * Check.recovered(result, { workload: "quotes", by: "50 seconds", successRate: 0.99 })
 */
export const recovered = <W extends string>(
  result: Result<W>,
  options: Bounds & { readonly workload: NoInfer<W>; readonly by: Duration.Input }
): Effect.Effect<void, CheckError> => {
  const schema = Schema.Struct({ workload: workloadOf(result), by: F.anyDuration, ...boundFields }).check(hasBound)
  return Effect.flatMap(check("Check.recovered", schema, options), ({ by, workload, ...bounds }) => {
    const { slices }: Result = result
    const busy = slices.filter(({ from, workloads }) => from >= by && workloads[workload].arrived > 0)
    const broken = ({ workloads }: Period) => breaches(workloads[workload], bounds)
    const problems = broken(result.between(by))
    // A long healthy tail would otherwise make up for a late recovery.
    if (problems.length === 0) problems.push(...broken(busy[0]).map((problem) => `${during(busy[0])}, ${problem}`))
    const last = busy.findLast((slice) => broken(slice).length > 0)
    if (problems.length > 0 && last !== undefined) problems.push(`last seen ${during(last)}`)
    return failOnProblems(`${quote(workload)} to have recovered by ${seconds(by)}`, problems)
  })
}

/** Every request ended, every fake's calls ended, every permit came back, and the layers closed. */
export const noLeaks = (result: Pick<Result, "leaks">): Effect.Effect<void, CheckError> =>
  Effect.suspend(() => failOnProblems("nothing to be left at the end", result.leaks))
