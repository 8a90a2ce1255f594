import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { counter, gauge, type Kind } from "../../../internal/extension/telemetry.ts"
import { nowOn } from "../../../internal/runtime/clock.ts"
import { safeCause, safeText } from "../../../internal/runtime/secrets.ts"
import type { Stats } from "./types.ts"

/** A store that works says nothing while its queue is empty, so it counts as failing for this long after an error. */
export const FAILING_MILLIS = 10_000

const describe = (cause: Cause.Cause<unknown>): string => {
  const error = Cause.squash(cause)
  const inner = Predicate.hasProperty(error, "cause") ? error.cause ?? error : error
  const text = inner instanceof Error ? inner.message || inner.constructor.name : String(inner)
  return text.includes("CROSSSLOT") ? `${text}. On a Redis Cluster, use Jobs.layerRedis` : text
}

/** What one queue shows in this process's metrics, status and log. */
export class Telemetry {
  readonly stats: { -readonly [K in keyof Stats]: number } = {
    running: 0,
    succeeded: 0,
    retried: 0,
    failed: 0,
    putBack: 0
  }
  private readonly clock: Clock.Clock
  private storeProblem = ""
  private failingUntil = -Infinity
  private stopReason: string | undefined = undefined

  constructor(clock: Clock.Clock) {
    this.clock = clock
  }

  get problems(): Array<string> {
    return [...this.storeIsFailing ? [this.storeProblem] : [], ...this.stopReason ? [this.stopReason] : []]
  }

  /** Logged once for each outage. */
  storeFailed(cause: Cause.Cause<unknown>): Effect.Effect<void> {
    const wasFailing = this.storeIsFailing
    this.failingUntil = nowOn(this.clock) + FAILING_MILLIS
    this.storeProblem = `The job store failed: ${safeText(describe(cause))}`
    return wasFailing ? Effect.void : Effect.logWarning(this.storeProblem, safeCause(cause))
  }

  bulkheadDied(cause: Cause.Cause<unknown>): Effect.Effect<void> {
    this.stopReason = "No more jobs are taken: their bulkhead died"
    return Effect.logError(this.stopReason, safeCause(cause))
  }

  private get storeIsFailing(): boolean {
    return nowOn(this.clock) < this.failingUntil
  }
}

export const jobsKind: Kind<Telemetry> = {
  id: "jobs",
  series: () => [
    gauge("jobs.running", "Jobs that this process is running", ({ stats }) => stats.running),
    ...(["succeeded", "retried", "failed", "putBack"] as const).map((outcome) =>
      counter("jobs.attempts", "Jobs that ran here, by outcome", ({ stats }: Telemetry) => stats[outcome], { outcome })
    )
  ],
  status: ({ problems }) => ({ problems })
}
