import * as Predicate from "effect/Predicate"
import { Gate } from "../admission/Gate.ts"
import type { Histogram } from "../compartment/Histogram.ts"
import type { Registry } from "../compartment/Registry.ts"
import { Refusals } from "../kernel/Refusals.ts"
import { Pacer } from "../policies/rateLimit/Pacer.ts"
import { statsOf } from "../policies/rateLimit/telemetry.ts"
import type { Assembly } from "./Assembly.ts"
import { dependencyKind } from "./telemetry.ts"

/** Running totals of calls. Where no policy sees how they end, all that were admitted count as `succeeded`. */
export interface Counts {
  succeeded: number
  failed: number
  refused: number
  interrupted: number
}

/** What has gone through the policies of one name. */
export interface Traffic {
  counts: Counts
  durations: Array<Histogram>
  /** What its rate limit has given out, if it has one. */
  spent: { readonly calls: number; readonly quotas: Readonly<Record<string, { readonly spent: number }>> } | undefined
}

/** A call passes several policies of one name, and is counted by the one that knows most about its end. */
const RANK = { none: 0, admissions: 1, fleetGate: 2, gate: 3, dependency: 4 }

class Tally implements Traffic {
  counts: Counts = { succeeded: 0, failed: 0, refused: 0, interrupted: 0 }
  durations: Array<Histogram> = []
  spent: Traffic["spent"] = undefined
  private countedBy = RANK.none
  private timedBy = RANK.none

  /** A dependency's own count has the refusals of all its policies, less those that a retry made good. */
  refuse(calls: number): void {
    if (this.countedBy < RANK.dependency) this.counts.refused += calls
  }

  count(rank: number, succeeded: number, failed = 0, interrupted = 0): void {
    if (rank < this.countedBy || (rank === this.countedBy && rank === RANK.admissions)) return
    if (rank > this.countedBy) {
      const refused = rank === RANK.dependency ? 0 : this.counts.refused
      this.counts = { succeeded: 0, failed: 0, refused, interrupted: 0 }
    }
    this.countedBy = rank
    this.counts.succeeded += succeeded
    this.counts.failed += failed
    this.counts.interrupted += interrupted
  }

  time(rank: number, durations: Histogram): void {
    if (rank > this.timedBy) this.durations = [durations]
    else if (rank === this.timedBy) this.durations.push(durations)
    this.timedBy = Math.max(rank, this.timedBy)
  }

  addDependency({ calls: { durations, hasPermits, outcomes, reporter } }: Assembly): void {
    const { answered, failed, interrupted, refused, succeeded, timedOut } = outcomes
    this.count(RANK.dependency, succeeded + answered, failed + timedOut, interrupted)
    this.counts.refused += refused
    // A bulkhead that is not enforced times stand-ins, or nothing.
    if (!hasPermits || reporter.mode !== "enforce") this.time(RANK.dependency, durations)
  }

  addPolicy(policy: Refusing, isOfFleet: boolean): void {
    this.refuse(policy.refusals.total)
    if (policy instanceof Gate) {
      const rank = isOfFleet ? RANK.fleetGate : RANK.gate
      const { failed, interrupted, succeeded, timedOut } = policy.counters.outcomes
      this.count(rank, succeeded, failed + timedOut, interrupted)
      this.time(rank, policy.counters.calls)
    } else if (policy instanceof Pacer) {
      const { admitted, quotas } = statsOf(policy)
      this.count(RANK.admissions, admitted)
      this.spent = { calls: admitted, quotas }
    } else if (policy.admitted !== undefined) {
      this.count(RANK.admissions, policy.admitted)
    }
  }
}

interface Refusing {
  readonly refusals: { readonly total: number }
  readonly admitted?: number
}

const canRefuse = (source: unknown): source is Refusing =>
  Predicate.hasProperty(source, "refusals") && source.refusals instanceof Refusals

/** By name. It reads plain counters, and so costs a small part of a status snapshot or a scrape. */
export const trafficOf = (registry: Registry): ReadonlyMap<string, Traffic> => {
  const tallies = new Map<string, Tally>()
  for (const { kind, name, sources } of registry.groups.values()) {
    if (kind.status === undefined) continue
    const isDependency = kind.id === dependencyKind.id
    for (const source of sources) {
      if (!isDependency && !canRefuse(source)) continue
      let tally = tallies.get(name)
      if (tally === undefined) tallies.set(name, tally = new Tally())
      if (isDependency) tally.addDependency(source as Assembly)
      else tally.addPolicy(source as Refusing, kind.id.startsWith("fleet"))
    }
  }
  return tallies
}
