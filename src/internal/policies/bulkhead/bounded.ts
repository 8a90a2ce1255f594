import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Limit from "../../../Limit.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { failureOf } from "../../kernel/outcome.ts"

type Test = (error: unknown) => boolean

/** A Dependency's `isFailure`, provided only while its bulkhead is made. */
export const IsFailure: Context.Reference<Test> = Context.Reference<Test>("effect-bulkhead/IsFailure", {
  defaultValue: () => () => true
})

/** A bulkhead's own algorithm, which also takes the Exit of the call. */
export type Running = (sample: Limit.Sample, exit?: Exit.Exit<unknown, unknown>) => number

/**
 * Starts a `Limit`'s algorithm, whose answers are rounded and kept within its bounds. It runs while a permit changes
 * hands, so one that throws is logged once and leaves the limit where it is.
 */
export const startLimit = (
  limit: Limit.Limit,
  reserved: number,
  reporter: Reporter,
  isFailure: Test
): { readonly initial: number; readonly algorithm: Running } => {
  const { max } = limit
  // With every permit reserved for idle partitions no call would run, and no sample would raise the limit again.
  const min = Math.max(limit.min, Math.min(max, reserved + 1))
  const clamp = (value: number): number => Math.min(max, Math.max(min, Math.round(value)))
  const initial = clamp(limit.initial ?? 20)
  const next = limit.algorithm({ min, max, initial })
  let warned = false
  const algorithm: Running = (sample, exit) => {
    try {
      const failure = sample.outcome === "failed" && exit?._tag === "Failure" ? failureOf(exit.cause) : undefined
      const isAnswer = failure !== undefined && !isFailure(failure.error)
      const value = clamp(next(isAnswer ? { ...sample, outcome: "succeeded" } : sample))
      return Number.isNaN(value) ? sample.limit : value
    } catch (defect) {
      if (!warned) reporter.log(Effect.logError(`The Limit of bulkhead ${JSON.stringify(reporter.name)} threw`, defect))
      warned = true
      return sample.limit
    }
  }
  return { initial, algorithm }
}
