import { duplicateWarning, type Group, type Registry } from "../../../internal/extension/telemetry.ts"
import type { Compartment } from "../../../Status.ts"
import type { CompartmentStats, GaugeStats, Period } from "../../Measurements.ts"
import { SimulationError } from "../SimulationError.ts"
import { Counts } from "./Counts.ts"
import { WorkloadRecorder } from "./WorkloadRecorder.ts"

/** Names of one kind, each of which has a row in every slice. */
const MAX_NAMES = 1000

/** One value for each name and slice. */
class Rows<A> {
  private readonly rows = new Map<string, Array<A>>()
  private readonly kind: string
  private readonly slices: number
  private readonly make: () => A

  constructor(kind: string, slices: number, make: () => A) {
    this.kind = kind
    this.slices = slices
    this.make = make
  }

  of(name: string): Array<A> {
    let row = this.rows.get(name)
    if (row !== undefined) return row
    if (this.rows.size >= MAX_NAMES) {
      throw new SimulationError(`A simulation records at most ${MAX_NAMES} ${this.kind}. Is one made for each request?`)
    }
    this.rows.set(name, row = Array.from({ length: this.slices }, this.make))
    return row
  }

  summary<B>(from: number, to: number, summarize: (values: Array<A>) => B): Record<string, B> {
    return Object.fromEntries([...this.rows].map(([name, row]) => [name, summarize(row.slice(from, to))]))
  }
}

export interface Load {
  calls: number
  peak: number
}

interface Admissions {
  admitted: number
  readonly rejections: Counts
}

const sum = (values: ReadonlyArray<number>): number => values.reduce((total, value) => total + value, 0)

const gaugeStats = (values: Array<number>): GaugeStats => ({
  mean: sum(values) / values.length,
  min: Math.min(...values),
  max: Math.max(...values),
  last: values.at(-1)!
})

const compartmentStats = (slices: Array<Admissions>): CompartmentStats => {
  const rejections = new Counts()
  for (const slice of slices) rejections.add(slice.rejections)
  const admitted = sum(slices.map(({ admitted }) => admitted))
  return { admitted, rejected: rejections.total, rejections: rejections.toRecord() }
}

/** Everything that a simulation measures. Its size depends on the number of slices and names, not of requests. */
export class Recording {
  readonly duration: number
  readonly slice: number
  readonly slices: number
  readonly workloads: Rows<WorkloadRecorder>
  readonly dependencies: Rows<Load>
  readonly gauges: Rows<number>
  private readonly compartments: Rows<Admissions>
  /** Each policy's running totals at its last reading. */
  private readonly totals = new WeakMap<object, Map<string, number>>()
  /** For each name, the most bulkheads that were seen with it at once. */
  private readonly duplicates = new Map<string, { readonly count: number; readonly warning: string }>()

  constructor(duration: number, slice: number) {
    this.duration = duration
    this.slice = slice
    const slices = this.slices = Math.max(1, Math.ceil(duration / slice - 1e-9))
    this.workloads = new Rows("workloads", slices, () => new WorkloadRecorder())
    this.dependencies = new Rows("fake dependencies", slices, () => ({ calls: 0, peak: 0 }))
    this.gauges = new Rows("gauges", slices, () => 0)
    this.compartments = new Rows("compartments", slices, () => ({ admitted: 0, rejections: new Counts() }))
  }

  /** What happens while the last requests finish belongs to the last slice. */
  indexAt(millis: number): number {
    return Math.min(this.slices - 1, Math.floor(millis / this.slice + 1e-9))
  }

  startOf(index: number): number {
    return Math.min(this.duration, index * this.slice)
  }

  get warnings(): Array<string> {
    return [...this.duplicates.values()].map(({ warning }) => warning)
  }

  /** Adds what the live policies have done since their last reading. */
  read(index: number, registries: ReadonlyArray<Registry>): void {
    for (const group of registries.flatMap(({ groups }) => [...groups.values()])) {
      for (const source of group.sources) this.readPolicy(index, group, source)
    }
  }

  readPolicy(index: number, group: Group<unknown>, source: unknown): void {
    const { kind, name, sources } = group
    if (kind.status === undefined) return
    const { breaker, bulkhead, guards = {}, rateLimit, scope } = kind.status(source) as Partial<Compartment>
    const slice = this.compartments.of(scope === "fleet" ? `${name} (fleet)` : name)[index]
    const totals = this.totals.get(source as object) ?? new Map<string, number>()
    this.totals.set(source as object, totals)
    const growth = (label: string, total = 0): number => {
      const before = totals.get(label) ?? 0
      totals.set(label, total)
      return total - before
    }
    slice.admitted += growth("admitted", bulkhead?.admitted)
    const rejections = {
      ...bulkhead?.rejections,
      Breaker: breaker?.rejected,
      RateLimit: rateLimit?.rejected,
      ...Object.fromEntries(Object.entries(guards).map(([kind, { rejected }]) => [kind, rejected]))
    }
    for (const [reason, total] of Object.entries(rejections)) slice.rejections.count(reason, growth(reason, total))
    if (kind.unique === true && sources.length > (this.duplicates.get(name)?.count ?? 1)) {
      this.duplicates.set(name, { count: sources.length, warning: duplicateWarning(group) })
    }
  }

  /** The slices from `first` up to, but not including, `end`. */
  period(first: number, end: number): Period {
    const from = this.startOf(first)
    const to = this.startOf(end)
    return {
      from,
      to,
      workloads: this.workloads.summary(first, end, (recorders) => WorkloadRecorder.summary(recorders, to - from)),
      dependencies: this.dependencies.summary(first, end, (loads) => ({
        calls: sum(loads.map(({ calls }) => calls)),
        peak: Math.max(...loads.map(({ peak }) => peak))
      })),
      compartments: this.compartments.summary(first, end, compartmentStats),
      gauges: this.gauges.summary(first, end, gaugeStats)
    }
  }
}
