import { routes } from "./plan.ts"
import type { IncidentResult, PhaseResult } from "./results.ts"

const percent = (share: number) => `${Math.floor(share * 100)}%`

const millis = (time: number) => `${Math.round(time)} ms`

type Row = readonly [label: string, read: (phase: PhaseResult) => string | number]

const rows: ReadonlyArray<Row> = [
  ...routes.flatMap((route): Array<Row> => [
    [`${route.padEnd(9)}p50`, (phase) => millis(phase.routes[route].p50)],
    [`${"".padEnd(9)}p99`, (phase) => millis(phase.routes[route].p99)],
    [`${"".padEnd(9)}success`, (phase) => percent(phase.routes[route].successRate)]
  ]),
  ["pages with an estimate", (phase) => percent(phase.estimateRate)],
  ["delivery calls", ({ delivery }) => delivery.calls],
  ["  rejected, never sent", ({ delivery }) => delivery.rejected],
  ["  failed or timed out", ({ delivery }) => delivery.failed],
  ["  peak in flight", ({ delivery }) => delivery.peakInFlight],
  ["provider's requests", ({ delivery }) => delivery.received],
  ["provider's own peak", ({ delivery }) => delivery.providerPeak],
  ["breaker at the end", ({ breaker }) => breaker?.state ?? "-"],
  ["  times opened so far", ({ breaker }) => breaker?.opened ?? "-"]
]

/** The runs side by side, with a column for each phase. */
export const table = (runs: ReadonlyArray<IncidentResult>): string => {
  const line = (label: string, cells: (run: IncidentResult) => string) =>
    [label.padEnd(23), ...runs.map(cells)].join(" |").trimEnd()
  const row = ([label, read]: Row) =>
    line(label, ({ phases }) => phases.map((phase) => String(read(phase)).padStart(10)).join(""))
  const heading = row(["", ({ name }) => name])
  return [
    line("", (run) => (run.protected ? " Protected" : " Unprotected").padEnd(run.phases.length * 10)),
    heading,
    "-".repeat(heading.length),
    ...rows.map(row)
  ].join("\n")
}
