import * as Schema from "effect/Schema"
import type { Kind } from "../compartment/Registry.ts"
import { counter, gauge, histogram, type Series } from "../compartment/series.ts"
import type { Outcome } from "../kernel/outcome.ts"
import { Refusals } from "../kernel/Refusals.ts"
import { formatMillis } from "../runtime/clock.ts"
import { type Reason, reasonTags } from "./BulkheadError.ts"
import type { Gate } from "./Gate.ts"
import type { Partition } from "./sharing/Partitions.ts"
import { Shared } from "./sharing/Shared.ts"

type Scope = "process" | "fleet"

export const BulkheadStats = Schema.Struct({
  limit: Schema.Int,
  /** Permits held, abandoned work included. */
  active: Schema.Int,
  queued: Schema.Int,
  /** The part of `active` whose work was interrupted and has not ended, or is stuck. */
  abandoned: Schema.Int,
  /** The part of `abandoned` whose caller left `stuckAfter` ago or more. */
  stuck: Schema.Int,
  /** Keys with calls active or queued. */
  keys: Schema.Int,
  partitions: Schema.Record(
    Schema.String,
    Schema.Struct({ reserved: Schema.Int, active: Schema.Int, queued: Schema.Int })
  ),
  /** Calls started. Each ends in one of the next five totals. */
  admitted: Schema.Int,
  succeeded: Schema.Int,
  failed: Schema.Int,
  timedOut: Schema.Int,
  interrupted: Schema.Int,
  /** Admitted here, then refused by a policy inside. */
  refusedInside: Schema.Int,
  /** Calls never started: the sum of `rejections`. */
  rejected: Schema.Int,
  rejections: Schema.Record(Schema.Literals(reasonTags), Schema.Int)
})

const partitionsOf = (gate: Gate): ReadonlyArray<Partition> =>
  gate.admission instanceof Shared ? gate.admission.partitions.all.filter(({ name }) => name !== undefined) : []

export const statsOf = (gate: Gate): typeof BulkheadStats.Type => ({
  limit: gate.capacity.limit,
  active: gate.capacity.held,
  queued: gate.admission.queued,
  abandoned: gate.leftovers.abandoned,
  stuck: gate.leftovers.stuck,
  keys: gate.admission instanceof Shared ? gate.admission.keys.size : 0,
  partitions: Object.fromEntries(
    partitionsOf(gate).map(({ active, name, queued, reserved }) => [name, { reserved, active, queued }])
  ),
  admitted: gate.counters.admitted,
  ...gate.counters.outcomes,
  rejected: gate.refusals.total,
  rejections: gate.refusals.byReason
})

const problemsOf = (gate: Gate): Array<string> => [
  ...gate.leftovers.stuck > 0 ? [`stuck work holds ${gate.leftovers.stuck} of ${gate.capacity.limit} permits`] : [],
  ...gate.stalledFor === undefined
    ? []
    : [`calls are waiting, and no permit has come back for ${formatMillis(gate.leftovers.stuckAfter)}`],
  ...gate.room.isShortened && gate.admission.queued > 0 ? ["calls come faster than they end"] : [],
  ...gate.isClosed ? ["the bulkhead is closed"] : gate.capacity.limit === 0 ? ["the bulkhead is paused"] : []
]

const partitionSeries = (name: string): Array<Series<Gate>> =>
  ([
    ["reserved", "Permits set aside for the partition"],
    ["active", "Permits that the partition holds"],
    ["queued", "Calls of the partition that wait for a permit"]
  ] as const).map(([field, description]) =>
    gauge(
      `bulkhead.partition.${field}`,
      description,
      (gate: Gate) => partitionsOf(gate).find((partition) => partition.name === name)?.[field] ?? 0,
      { partition: name }
    )
  )

/** Series that could only ever be zero are left out, as each one costs every scrape. */
const cannotRefuseFor = (gate: Gate, scope: Scope): ReadonlyArray<Reason["_tag"]> => [
  ...scope === "fleet" ? ["TooHeavy", "Displaced"] as const : ["StoreDown", "Recovering"] as const,
  ...partitionsOf(gate).length === 0 ? ["PartitionFull"] as const : [],
  ...gate.admission instanceof Shared ? [] : ["KeyFull"] as const
]

const seriesOf = (gate: Gate, scope: Scope): Array<Series<Gate>> => [
  gauge("bulkhead.limit", "Permits in all", (gate) => gate.capacity.limit),
  gauge("bulkhead.active", "Permits held, abandoned work included", (gate) => gate.capacity.held),
  gauge(
    "bulkhead.abandoned",
    "Permits held by interrupted work that has not ended",
    (gate) => gate.leftovers.abandoned
  ),
  gauge("bulkhead.stuck", "Permits abandoned for longer than stuckAfter", (gate) => gate.leftovers.stuck),
  gauge(
    "bulkhead.overdue",
    "Calls that have held a permit for far longer than usual",
    (gate) => gate.holders.overdue.length
  ),
  gauge("bulkhead.queued", "Calls that wait for a permit", (gate) => gate.admission.queued),
  counter("bulkhead.admitted", "Calls started", (gate) => gate.counters.admitted),
  counter("bulkhead.saturated.time", "Seconds with no free permit", (gate) => gate.counters.saturatedMillis / 1000, {
    unit: "s"
  }),
  histogram("bulkhead.wait.duration", "Seconds that started calls waited for a permit", (gate) => gate.counters.waits),
  histogram("bulkhead.call.duration", "Seconds for which permits were held", (gate) => gate.counters.calls),
  ...(Object.keys(gate.counters.outcomes) as Array<Outcome>).map((outcome) =>
    counter("bulkhead.calls", "Started calls by outcome", (gate: Gate) => gate.counters.outcomes[outcome], { outcome })
  ),
  ...Refusals.series<Gate>(
    "bulkhead.rejections",
    "Calls never started",
    reasonTags.filter((reason) => !cannotRefuseFor(gate, scope).includes(reason))
  ),
  ...partitionsOf(gate).flatMap(({ name }) => partitionSeries(name!))
]

export const gateKind = (scope: Scope, moreProblems?: (gate: Gate) => Array<string>): Kind<Gate> => ({
  id: `${scope} bulkhead`,
  unique: scope === "process",
  series: (gate) =>
    seriesOf(gate, scope).map((series) => (gates, attributes, context) =>
      series(gates, { ...attributes, scope }, context)
    ),
  status: (gate) => {
    const { degradedFor, holders, problems } = gate.holders.status
    return {
      scope,
      bulkhead: statsOf(gate),
      holders,
      ...gate.reporter.status,
      problems: [...problemsOf(gate), ...problems, ...moreProblems?.(gate) ?? []],
      degradedFor: Math.max(degradedFor, gate.stalledFor ?? 0)
    }
  }
})
