import * as Effect from "effect/Effect"
import type * as Limit from "../../Limit.ts"
import type { Reporter } from "../telemetry/Reporter.ts"

/**
 * Starts a `Limit`'s algorithm, whose answers are rounded and kept within its bounds. It runs while a permit changes
 * hands, so one that throws is logged once and leaves the limit where it is.
 */
export const startLimit = (
  limit: Limit.Limit,
  reserved: number,
  reporter: Reporter
): { readonly initial: number; readonly algorithm: Limit.Algorithm } => {
  const { max } = limit
  // With every permit reserved for idle partitions no call would run, and no sample would raise the limit again.
  const min = Math.max(limit.min, Math.min(max, reserved + 1))
  const clamp = (value: number): number => Math.min(max, Math.max(min, Math.round(value)))
  const initial = clamp(limit.initial ?? 20)
  const next = limit.algorithm({ min, max, initial })
  let warned = false
  const algorithm = (sample: Limit.Sample): number => {
    try {
      const value = clamp(next(sample))
      return Number.isNaN(value) ? sample.limit : value
    } catch (defect) {
      if (!warned) reporter.log(Effect.logError(`The Limit of bulkhead ${JSON.stringify(reporter.name)} threw`, defect))
      warned = true
      return sample.limit
    }
  }
  return { initial, algorithm }
}
