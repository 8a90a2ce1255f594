/**
 * Draws results. It needs the optional peer `echarts`, which nothing else loads.
 *
 * @module
 */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { check } from "../internal/options/check.ts"
import * as F from "../internal/options/fields.ts"
import { Result } from "./internal/record/Result.ts"
import { type ChartSpec, drawChart, type Runs } from "./internal/report/chart.ts"
import { page } from "./internal/report/page.ts"
import { notesOf, periodTables } from "./internal/report/tables.ts"
import type { Period, WorkloadStats } from "./Measurements.ts"
import type * as Simulation from "./Simulation.ts"

/** The chart library could not be loaded, or there was nothing to draw. */
export class ReportError
  extends Data.TaggedError("ReportError")<{ readonly message: string; readonly cause?: unknown }>
{}

/** One result, or several by name, to be drawn side by side on the same scales. */
export type Results = Simulation.Result<never, never> | Readonly<Record<string, Simulation.Result<never, never>>>

/** What a chart shows. */
export type Measure =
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

const ofWorkloads = (title: string, read: (stats: WorkloadStats, slice: Period) => number): ChartSpec => ({
  title,
  read: (slice) => each(slice.workloads, (stats) => read(stats, slice))
})

const measures: Readonly<Record<Measure, ChartSpec>> = {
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

const results = F.field("the result of a simulation, or a record of one or more", (input) => {
  const named: Array<[string, unknown]> = input instanceof Result ? [["", input]] : Object.entries(input ?? {})
  return named.length > 0 && named.every(([, one]) => one instanceof Result)
    ? named as Array<[string, Result]>
    : undefined
})

const HtmlOptions = Schema.Struct({ results, title: Schema.optional(F.text) })

const ChartOptions = Schema.Struct({ results, measure: F.oneOf(...Object.keys(measures) as Array<Measure>) })

const library = Effect.tryPromise({
  try: () => import("echarts"),
  catch: (cause) =>
    new ReportError({ message: "A report needs the package echarts: npm install --save-dev echarts", cause })
})

const runsOf = (named: ReadonlyArray<[string, Result]>): Runs => named.map(([name, { slices }]) => [name, slices])

/**
 * A page with tables and charts over time. It is one file, with no scripts and no requests.
 *
 * @example
 * writeFileSync("report.html", yield* Report.html({ before, after }, { title: "A slow provider" }))
 */
export const html = (
  results: Results,
  options: { readonly title?: string | undefined } = {}
): Effect.Effect<string, ReportError> =>
  Effect.gen(function*() {
    const { results: named, title = "Simulation" } = yield* check("Report.html", HtmlOptions, { ...options, results })
    const echarts = yield* library
    return page(
      title,
      named.map(([name, result]) => ({ name, notes: notesOf(result), tables: periodTables(result.total) })),
      Object.values(measures).flatMap((measure) => drawChart(echarts, runsOf(named), measure) ?? [])
    )
  })

/** One chart of the page, as an SVG file. */
export const svg = (results: Results, measure: Measure): Effect.Effect<string, ReportError> =>
  Effect.gen(function*() {
    const { results: named } = yield* check("Report.svg", ChartOptions, { results, measure })
    const chart = drawChart(yield* library, runsOf(named), measures[measure])
    return chart ?? (yield* new ReportError({ message: `The results have nothing to draw for "${measure}"` }))
  })
