import type { Period, WorkloadStats } from "../record/types.ts"

export interface Measure {
  readonly title: string
  /** The value of each line in one slice. */
  readonly read: (slice: Period) => Record<string, number>
}

export type MeasureName =
  | "throughput"
  | "successRate"
  | "p50"
  | "p99"
  | "rejected"
  | "failed"
  | "amplification"
  | "peak"
  | "gauges"

const each = <A>(record: Readonly<Record<string, A>>, read: (value: A) => number): Record<string, number> =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, read(value)]))

const perSecond = (count: number, { from, to }: Period): number => count * 1000 / (to - from)

const ofWorkloads = (title: string, read: (stats: WorkloadStats, slice: Period) => number): Measure => ({
  title,
  read: (slice) => each(slice.workloads, (stats) => read(stats, slice))
})

export const measures: Readonly<Record<MeasureName, Measure>> = {
  throughput: ofWorkloads("Successful requests a second", (stats) => stats.throughput),
  successRate: ofWorkloads("Requests that succeeded, %", (stats) => stats.successRate * 100),
  p50: ofWorkloads("Median latency of all requests, ms", (stats) => stats.latencyOfAll.p50),
  p99: ofWorkloads("p99 latency of all requests, ms", (stats) => stats.latencyOfAll.p99),
  rejected: {
    title: "Rejections a second, by compartment",
    read: (slice) => each(slice.compartments, ({ rejected }) => perSecond(rejected, slice))
  },
  failed: ofWorkloads("Failed requests a second", (stats, slice) => perSecond(stats.failed, slice)),
  amplification: ofWorkloads("Retry amplification", (stats) => stats.amplification),
  peak: { title: "Peak calls in flight, by dependency", read: (slice) => each(slice.dependencies, ({ peak }) => peak) },
  gauges: { title: "Gauges", read: (slice) => each(slice.gauges, ({ last }) => last) }
}
