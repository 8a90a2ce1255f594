import type { Period, WorkloadStats } from "../../Measurements.ts"
import { breakdown, figure, millis, percent, type Table } from "./text.ts"

/** The requests that did not succeed, counted by cause. */
export const losses = ({ failures, rejections, unfinished }: WorkloadStats): string =>
  breakdown({ ...rejections, ...failures, ...unfinished > 0 ? { Unfinished: unfinished } : {} })

export const periodTables = ({ compartments, dependencies, gauges, workloads }: Period): Array<Table> =>
  [
    {
      head: ["Workload", "Arrived", "Succeeded", "Per second", "p50", "p99", "Amplification", "Lost to"],
      words: [0, 7],
      rows: Object.entries(workloads).map(([name, stats]) => [
        name,
        figure(stats.arrived),
        percent(stats.successRate),
        figure(stats.throughput, 1),
        millis(stats.latency.p50),
        millis(stats.latency.p99),
        figure(stats.amplification, 2),
        losses(stats)
      ])
    },
    {
      head: ["Dependency", "Calls", "Peak in flight"],
      words: [0],
      rows: Object.entries(dependencies).map(([name, { calls, peak }]) => [name, figure(calls), figure(peak)])
    },
    {
      head: ["Compartment", "Admitted", "Rejected", "Reasons"],
      words: [0, 3],
      rows: Object.entries(compartments).map(([name, { admitted, rejected, rejections }]) => [
        name,
        figure(admitted),
        figure(rejected),
        breakdown(rejections)
      ])
    },
    {
      head: ["Gauge", "Min", "Mean", "Max", "Last"],
      words: [0],
      rows: Object.entries(gauges).map(([name, { last, max, mean, min }]) => [
        name,
        ...[min, mean, max, last].map((value) => figure(value, 2))
      ])
    }
  ].filter(({ rows }) => rows.length > 0)

/** A row for each limit: each workload's success rate and latency, and each dependency's peak. */
export const sweepTable = (
  candidates: ReadonlyArray<{ readonly limit: number; readonly result: { readonly total: Period } }>
): Table => {
  const names = (kind: "workloads" | "dependencies") => [
    ...new Set(candidates.flatMap(({ result }) => Object.keys(result.total[kind])))
  ]
  const [workloads, dependencies] = [names("workloads"), names("dependencies")]
  return {
    head: [
      "Limit",
      ...workloads.flatMap((name) => [`${name} ok`, `${name} p99`]),
      ...dependencies.map((name) => `${name} peak`)
    ],
    words: [],
    rows: candidates.map(({ limit, result: { total } }) => [
      figure(limit),
      ...workloads.map((name): WorkloadStats | undefined => total.workloads[name])
        .flatMap((stats) => [percent(stats?.successRate ?? NaN), millis(stats?.latency.p99 ?? NaN)]),
      ...dependencies.map((name) => figure(total.dependencies[name]?.peak ?? 0))
    ])
  }
}

/** What goes under a result's tables. */
export const notesOf = ({ leaks, warnings }: Record<"leaks" | "warnings", ReadonlyArray<string>>): Array<string> => [
  ...warnings.map((warning) => `Warning: ${warning}`),
  ...leaks.map((leak) => `Left at the end: ${leak}`)
]
