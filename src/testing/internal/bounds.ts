import * as Schema from "effect/Schema"
import * as F from "../../internal/options/fields.ts"
import type { WorkloadStats } from "../Measurements.ts"
import * as O from "./options.ts"
import { losses } from "./report/tables.ts"
import { figure, millis, percent } from "./report/text.ts"

export interface Bounds {
  readonly successRate?: number | undefined
  readonly p50?: number | undefined
  readonly p99?: number | undefined
  readonly max?: number | undefined
}

export const boundFields: { readonly [K in keyof Bounds]-?: Schema.optional<F.Field<number, unknown>> } = {
  successRate: Schema.optional(O.share),
  p50: Schema.optional(F.anyDuration),
  p99: Schema.optional(F.anyDuration),
  max: Schema.optional(F.anyDuration)
}

export const hasBound: ReturnType<typeof Schema.makeFilter<Bounds>> = Schema.makeFilter((
  { max, p50, p99, successRate }: Bounds
) => (successRate ?? p50 ?? p99 ?? max) !== undefined || "expected at least one of successRate, p50, p99 and max")

/** How the workload broke its bounds, in words. */
export const breaches = (stats: WorkloadStats, { successRate = 1, ...latencies }: Bounds): Array<string> => {
  if (stats.arrived === 0) return ["no request arrived"]
  const problems: Array<string> = []
  if (stats.successRate < successRate) {
    problems.push(
      `${percent(stats.successRate)} of ${figure(stats.arrived)} requests succeeded, under the ${
        percent(successRate)
      } ` +
        `required (${losses(stats)})`
    )
  }
  for (const key of ["p50", "p99", "max"] as const) {
    const bound = latencies[key]
    if (bound === undefined || stats.latency[key] <= bound) continue
    problems.push(
      stats.succeeded === 0
        ? `no request succeeded, so there is no ${key} latency`
        : `${key} latency was ${millis(stats.latency[key])}, over the ${millis(bound)} allowed`
    )
  }
  return problems
}
