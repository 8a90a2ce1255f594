import * as Schema from "effect/Schema"
import type { Kind } from "../compartment/Registry.ts"
import { counter, gauge, histogram } from "../compartment/series.ts"
import type { Assembly } from "./Assembly.ts"
import type { Calls } from "./Calls.ts"

export const CallStats = Schema.Struct({
  /** Accepted and not ended, abandoned work included. */
  active: Schema.Int,
  abandoned: Schema.Int,
  stuck: Schema.Int
})

export const OutcomeStats = Schema.Struct({
  succeeded: Schema.Int,
  /** Ended in an error with the verdict `"answer"`. */
  answered: Schema.Int,
  failed: Schema.Int,
  timedOut: Schema.Int,
  refused: Schema.Int,
  interrupted: Schema.Int
})

const outcomeSeries = (calls: Calls) =>
  (Object.keys(calls.outcomes) as Array<keyof Calls["outcomes"]>).map((outcome) =>
    counter("dependency.calls", "Calls by the outcome that their callers saw", () => calls.outcomes[outcome], {
      outcome
    })
  )

export const dependencyKind: Kind<Assembly> = {
  id: "dependency",
  series: ({ calls, calls: { leftovers } }) => [
    ...outcomeSeries(calls),
    gauge("dependency.stuck", "Calls abandoned for longer than stuckAfter", () => leftovers.stuck),
    gauge("dependency.overdue", "Calls that have run for far longer than usual", () => calls.holders.overdue.length),
    ...calls.hasPermits ? [] : [
      gauge("dependency.active", "Calls that have not ended, abandoned work included", () => calls.active),
      gauge("dependency.abandoned", "Calls whose interrupted work has not ended", () => leftovers.abandoned),
      histogram("dependency.call.duration", "Seconds until calls had ended", () => calls.durations)
    ]
  ],
  status: ({ calls, options: { description } }) => {
    const { active, holders, isDraining, isHalted, leftovers, outcomes, reporter } = calls
    const problems = isDraining ? ["the dependency is draining"] : []
    const common = { ...description !== undefined && { description }, outcomes: { ...outcomes }, ...reporter.status }
    const { abandoned, stuck } = leftovers
    if (isHalted && !calls.hasPermits) problems.push("the dependency is closed")
    if (stuck > 0) problems.push(`calls whose work is stuck: ${stuck}`)
    const held = holders.status
    if (calls.hasPermits && held.holders.length === 0) return { ...common, problems }
    return {
      ...common,
      ...held,
      ...!calls.hasPermits && { calls: { active, abandoned, stuck } },
      problems: [...problems, ...held.problems]
    }
  }
}
