import * as Cause from "effect/Cause"
import type * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { failureOf } from "../../../internal/extension/errors.ts"
import { LogHistogram } from "../../../internal/extension/telemetry.ts"
import { isRejection } from "../../../Rejection.ts"
import type { Latencies, WorkloadStats } from "../../Measurements.ts"
import { Counts } from "./Counts.ts"

const labelOf = (error: unknown): string => {
  if (Predicate.hasProperty(error, "_tag") && typeof error._tag === "string") return error._tag
  return error instanceof Error ? error.name : typeof error === "string" ? error.slice(0, 100) : "Unknown"
}

/** A defect is often a mistake in the scenario, so its message shows. */
const defectLabel = (defect: unknown): string =>
  `Defect: ${defect instanceof Error ? defect.message.slice(0, 100) : labelOf(defect)}`

/** Records the requests of one workload in one slice. */
export class WorkloadRecorder {
  arrived = 0
  /** Successes that ended in this slice. */
  completed = 0
  /** Calls to fake dependencies, and how many of them were a request's first to that dependency. */
  calls = 0
  firstCalls = 0
  private succeeded = 0
  private readonly rejections = new Counts()
  private readonly failures = new Counts()
  private readonly successes = new LogHistogram()
  private readonly others = new LogHistogram()

  /** `exit` is `undefined` for a request that never ended. */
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

  static summary(recorders: ReadonlyArray<WorkloadRecorder>, millis: number): WorkloadStats {
    const sum = new WorkloadRecorder()
    for (const recorder of recorders) {
      for (const key of ["arrived", "completed", "calls", "firstCalls"] as const) sum[key] += recorder[key]
      sum.succeeded += recorder.succeeded
      sum.rejections.add(recorder.rejections)
      sum.failures.add(recorder.failures)
      sum.successes.add(recorder.successes)
      sum.others.add(recorder.others)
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
      latency: latenciesOf(successes),
      latencyOfAll: latenciesOf(all),
      rejections: rejections.toRecord(),
      failures: failures.toRecord(),
      amplification: sum.calls / sum.firstCalls
    }
  }
}

const latenciesOf = (histogram: LogHistogram): Latencies => {
  const [p50, p90, p95, p99, max] = histogram.percentiles([0.5, 0.9, 0.95, 0.99, 1])
  return { mean: histogram.sum / histogram.count, p50, p90, p95, p99, max }
}
