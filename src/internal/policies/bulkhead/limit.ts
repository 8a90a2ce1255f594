import * as Effect from "effect/Effect"
import type { Permit } from "../../admission/Permit.ts"
import type { Classifier } from "../../compartment/Classifier.ts"
import type { Reporter } from "../../compartment/Reporter.ts"
import { failureOf, type Outcome } from "../../kernel/outcome.ts"
import type { AnyExit } from "../../runtime/fibers.ts"
import type * as Limit from "./algorithm.ts"

/** Takes a call that has its outcome, and returns the next limit. */
export type Adapt = (permit: Permit, outcome: Outcome, exit: AnyExit | undefined, now: number) => number

const sampleOf = (permit: Permit, outcome: Limit.Sample["outcome"], now: number): Limit.Sample => {
  const { admittedAt, claim, gate } = permit
  const latency = permit.frame!.workTime(admittedAt, now)
  return {
    now,
    wallClock: permit.clock.currentTimeMillisUnsafe(),
    latency,
    waited: now - admittedAt - latency,
    outcome,
    weight: claim.weight,
    limit: gate.capacity.limit,
    inFlight: permit.load,
    idleReserved: gate.admission.idleReserved ?? 0
  }
}

/**
 * Starts a `Limit`'s algorithm, whose answers are rounded and kept within its bounds. It runs while a permit changes
 * hands, so one that throws is logged once and leaves the limit where it is.
 */
export const startLimit = (
  limit: Limit.Limit,
  reserved: number,
  reporter: Reporter,
  classifier: Classifier
): { readonly initial: number; readonly adapt: Adapt } => {
  const { max } = limit
  // With every permit reserved for idle partitions no call would run, and no sample would raise the limit again.
  const min = Math.max(limit.min, Math.min(max, reserved + 1))
  const clamp = (value: number): number => Math.min(max, Math.max(min, Math.round(value)))
  const initial = clamp(limit.initial ?? 20)
  const next = limit.algorithm({ min, max, initial })
  let warned = false
  const adapt: Adapt = (permit, outcome, exit, now) => {
    const current = permit.gate.capacity.limit
    if (outcome === "interrupted" || outcome === "refusedInside") return current
    try {
      const failure = outcome === "failed" && exit?._tag === "Failure" ? failureOf(exit.cause) : undefined
      const isAnswer = failure !== undefined && classifier.verdictOn(failure.error) === "answer"
      const value = clamp(next(sampleOf(permit, isAnswer ? "succeeded" : outcome, now)))
      return Number.isNaN(value) ? current : value
    } catch (defect) {
      if (!warned) reporter.log(Effect.logError(`The Limit of bulkhead ${JSON.stringify(reporter.name)} threw`, defect))
      warned = true
      return current
    }
  }
  return { initial, adapt }
}
