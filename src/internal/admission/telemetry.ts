import type { Kind } from "../compartment/Registry.ts"
import { counter, gauge, histogram, type Series } from "../compartment/series.ts"
import type { BulkheadStats, Part } from "../compartment/snapshot.ts"
import type { Outcome } from "../kernel/outcome.ts"
import { type Reason, reasonTags } from "./BulkheadError.ts"
import type { Gate } from "./Gate.ts"
import type { Partition } from "./sharing/Partitions.ts"
import { Shared } from "./sharing/Shared.ts"

type Scope = "process" | "fleet"

const partitionsOf = (gate: Gate): ReadonlyArray<Partition> =>
  gate.admission instanceof Shared ? gate.admission.partitions.all.filter(({ name }) => name !== undefined) : []

export const statsOf = (gate: Gate): typeof BulkheadStats.Type => ({
  limit: gate.capacity.limit,
  active: gate.capacity.held,
  queued: gate.admission.queued,
  abandoned: gate.abandoned.permits,
  stuck: gate.abandoned.stuck,
  keys: gate.admission instanceof Shared ? gate.admission.keys.size : 0,
  partitions: Object.fromEntries(
    partitionsOf(gate).map(({ active, name, queued, reserved }) => [name, { reserved, active, queued }])
  ),
  admitted: gate.tally.admitted,
  ...gate.tally.outcomes,
  rejected: reasonTags.reduce((sum, tag) => sum + gate.tally.rejections[tag], 0),
  rejections: { ...gate.tally.rejections }
})

export const problemsOf = (gate: Gate): Array<string> => [
  ...gate.abandoned.stuck > 0 ? [`stuck work holds ${gate.abandoned.stuck} of ${gate.capacity.limit} permits`] : [],
  ...gate.closed ? ["the bulkhead is closed"] : gate.capacity.limit === 0 ? ["the bulkhead is paused"] : []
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
  gauge("bulkhead.abandoned", "Permits held by interrupted work that has not ended", (gate) => gate.abandoned.permits),
  gauge("bulkhead.stuck", "Permits abandoned for longer than stuckAfter", (gate) => gate.abandoned.stuck),
  gauge("bulkhead.queued", "Calls that wait for a permit", (gate) => gate.admission.queued),
  counter("bulkhead.admitted", "Calls started", (gate) => gate.tally.admitted),
  counter("bulkhead.saturated.time", "Seconds with no free permit", (gate) => gate.tally.saturatedMillis / 1000, {
    unit: "s"
  }),
  histogram("bulkhead.wait.duration", "Seconds that started calls waited for a permit", (gate) => gate.tally.waits),
  histogram("bulkhead.call.duration", "Seconds for which permits were held", (gate) => gate.tally.calls),
  ...(Object.keys(gate.tally.outcomes) as Array<Outcome>).map((outcome) =>
    counter("bulkhead.calls", "Started calls by outcome", (gate: Gate) => gate.tally.outcomes[outcome], { outcome })
  ),
  ...reasonTags.filter((reason) => !cannotRefuseFor(gate, scope).includes(reason)).map((reason) =>
    counter("bulkhead.rejections", "Calls never started", (gate: Gate) => gate.tally.rejections[reason], { reason })
  ),
  ...partitionsOf(gate).flatMap(({ name }) => partitionSeries(name!))
]

/** `more` adds to, or replaces parts of, what the status says of the gate. */
export const gateKind = (scope: Scope, more?: (gate: Gate) => Part): Kind<Gate> => ({
  id: `${scope} bulkhead`,
  unique: scope === "process",
  series: (gate) =>
    seriesOf(gate, scope).map((series) => (gates, attributes, context) =>
      series(gates, { ...attributes, scope }, context)
    ),
  status: (gate) => ({ scope, bulkhead: statsOf(gate), problems: problemsOf(gate), ...more?.(gate) })
})
