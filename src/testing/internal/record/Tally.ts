import * as Cause from "effect/Cause"
import type * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { failureOf } from "../../../internal/kernel/outcome.ts"
import { isRejection } from "../../../Rejection.ts"
import { Spread } from "./Spread.ts"
import type { WorkloadStats } from "./types.ts"

/** Distinct labels in one count. The rest go under "Other". */
const MAX_LABELS = 32

export class Counts {
  private readonly counts = new Map<string, number>()
  total = 0

  count(label: string, by = 1): void {
    if (by === 0) return
    if (this.counts.size >= MAX_LABELS && !this.counts.has(label)) label = "Other"
    this.counts.set(label, (this.counts.get(label) ?? 0) + by)
    this.total += by
  }

  add(other: Counts): void {
    for (const [label, count] of other.counts) this.count(label, count)
  }

  toRecord(): Record<string, number> {
    return Object.fromEntries(this.counts)
  }
}

const labelOf = (error: unknown): string => {
  if (Predicate.hasProperty(error, "_tag") && typeof error._tag === "string") return error._tag
  return error instanceof Error ? error.name : typeof error === "string" ? error.slice(0, 100) : "Unknown"
}

/** A defect is often a mistake in the scenario, so its message shows. */
const defectLabel = (defect: unknown): string =>
  `Defect: ${defect instanceof Error ? defect.message.slice(0, 100) : labelOf(defect)}`

/** One workload in one slice. */
export class Tally {
  arrived = 0
  /** Successes that ended in this slice. */
  completed = 0
  /** Calls to fake dependencies, and how many of them were a request's first to that dependency. */
  calls = 0
  firstCalls = 0
  private succeeded = 0
  private readonly rejections = new Counts()
  private readonly failures = new Counts()
  private readonly successes = new Spread()
  private readonly others = new Spread()

  /** No `exit` is a request that never ended. */
  record(exit: Exit.Exit<unknown, unknown> | undefined, millis: number): void {
    if (exit?._tag === "Success") {
      this.succeeded++
      return this.successes.record(millis)
    }
    this.others.record(millis)
    if (exit === undefined) return
    const failure = failureOf(exit.cause)
    if (failure === undefined) {
      const died = exit.cause.reasons.find(Cause.isDieReason)
      this.failures.count(died === undefined ? "Interrupted" : defectLabel(died.defect))
    } else if (isRejection(failure.error)) this.rejections.count(failure.error.reason._tag)
    else this.failures.count(labelOf(failure.error))
  }

  static summary(tallies: ReadonlyArray<Tally>, millis: number): WorkloadStats {
    const sum = new Tally()
    for (const tally of tallies) {
      for (const key of ["arrived", "completed", "calls", "firstCalls"] as const) sum[key] += tally[key]
      sum.succeeded += tally.succeeded
      sum.rejections.add(tally.rejections)
      sum.failures.add(tally.failures)
      sum.successes.add(tally.successes)
      sum.others.add(tally.others)
    }
    const { arrived, failures, others: all, rejections, succeeded, successes } = sum
    all.add(successes)
    return {
      arrived,
      succeeded,
      rejected: rejections.total,
      failed: failures.total,
      unfinished: arrived - succeeded - rejections.total - failures.total,
      successRate: succeeded / arrived,
      throughput: sum.completed * 1000 / millis,
      latency: successes.summary(),
      latencyOfAll: all.summary(),
      rejections: rejections.toRecord(),
      failures: failures.toRecord(),
      amplification: sum.calls / sum.firstCalls
    }
  }
}
