import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { LogHistogram } from "../../collections/LogHistogram.ts"
import type { AnyRejection } from "../../compartment/Event.ts"
import { isRejection } from "../../compartment/rejection.ts"
import { formatMillis } from "../../runtime/clock.ts"

const Spread = Schema.Struct({
  p50: Schema.Finite,
  p90: Schema.Finite,
  p99: Schema.Finite,
  p999: Schema.Finite,
  peak: Schema.Finite
})

export const ObservationStats = Schema.Struct({
  calls: Schema.Int,
  /** Calls that a policy would never have started. */
  wouldRefuse: Schema.Int,
  /** Calls that a timeout, a deadline or a lost lease would have ended. */
  wouldCutOff: Schema.Int,
  /** Both, by the policy's key and then by reason. */
  byPolicy: Schema.Record(Schema.String, Schema.Record(Schema.String, Schema.Int)),
  /** Permits that the calls in flight would have needed, as each call began. */
  concurrency: Spread,
  /** Of the calls that succeeded. For a Stream, until its first element. */
  latencyMillis: Spread,
  /** Absent until a call has succeeded. */
  recommended: Schema.optionalKey(
    Schema.Struct({ limit: Schema.Int, timeoutMillis: Schema.Finite, reasoning: Schema.String })
  )
})

type Stats = typeof ObservationStats.Type

/** A limit refuses a call only if more than that many run unhindered, so this alone bounds its refusals at 0.1%. */
const COVERED = 0.999

/** Room for traffic and latency that were not seen. A timeout that is too short costs more than one that is too long. */
const LIMIT_HEADROOM = 1.25
const TIMEOUT_HEADROOM = 2

/** A pause for garbage collection would trip a shorter one. */
const MIN_TIMEOUT = 100

const spreadOf = (histogram: LogHistogram): typeof Spread.Type => {
  const [p50, p90, p99, p999, peak] = histogram.percentiles([0.5, 0.9, 0.99, COVERED, 1]).map((value) => value || 0)
  return { p50, p90, p99, p999, peak }
}

const upToTwoDigits = (value: number): number => {
  const step = 10 ** (Math.floor(Math.log10(value)) - 1)
  return Math.ceil(value / step) * step
}

const recommend = ({ calls, concurrency, latencyMillis }: Stats): NonNullable<Stats["recommended"]> => {
  const limit = Math.ceil(concurrency.p999 * LIMIT_HEADROOM)
  const timeoutMillis = upToTwoDigits(Math.max(MIN_TIMEOUT, latencyMillis.p999 * TIMEOUT_HEADROOM))
  const reasoning = `Of ${calls} calls, 99.9% began with at most ${concurrency.p999} in flight and took at most ` +
    `${formatMillis(latencyMillis.p999)}; the limit adds a quarter, and the timeout doubles that time` +
    (calls < 1 / (1 - COVERED) ? ". That is too few calls to rely on" : "")
  return { limit, timeoutMillis, reasoning }
}

/** What a dependency has seen since it began to observe. */
export class Observation {
  private calls = 0
  private inFlight = 0
  private refused = 0
  private cutOff = 0
  private readonly byPolicy: Record<string, Record<string, number>> = {}
  private readonly concurrency = new LogHistogram()
  private readonly latency = new LogHistogram()
  /** Errors that are the work's own, or that a policy further in has been blamed for. */
  private readonly explained = new WeakSet<object>()
  private readonly onBlame: (policy: string) => void

  constructor(onBlame: (policy: string) => void) {
    this.onBlame = onBlame
  }

  get stats(): Stats {
    const stats: Stats = {
      calls: this.calls,
      wouldRefuse: this.refused,
      wouldCutOff: this.cutOff,
      byPolicy: structuredClone(this.byPolicy),
      concurrency: spreadOf(this.concurrency),
      latencyMillis: spreadOf(this.latency)
    }
    return this.latency.count === 0 ? stats : { ...stats, recommended: recommend(stats) }
  }

  began(weight: number): void {
    this.calls++
    this.concurrency.record(this.inFlight += weight)
  }

  answered(millis: number): void {
    this.latency.record(millis)
  }

  ended(weight: number): void {
    this.inFlight -= weight
  }

  /** The work itself failed with `error`, so no policy is to blame for it. */
  excuse(error: unknown): void {
    if (Predicate.isObjectKeyword(error)) this.explained.add(error)
  }

  /** `error` has come out of `policy`, which made it unless it has been seen further in. */
  blame(policy: string, error: unknown): void {
    if (!Predicate.hasProperty(error, "_tag") || this.explained.has(error)) return
    this.explained.add(error)
    if (isRejection(error)) this.refused++
    else this.cutOff++
    const reason = isRejection(error) ? (error as unknown as AnyRejection).reason._tag : String(error._tag)
    const reasons = this.byPolicy[policy] ??= {}
    reasons[reason] = (reasons[reason] ?? 0) + 1
    this.onBlame(policy)
  }
}
