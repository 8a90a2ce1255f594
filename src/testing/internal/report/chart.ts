import type * as ECharts from "echarts"
import type { Period } from "../../Measurements.ts"
import { figure, printable } from "./text.ts"

export interface ChartSpec {
  readonly title: string
  /** The value of each line in one slice. */
  readonly read: (slice: Period) => Record<string, number>
}

export type Runs = ReadonlyArray<readonly [name: string, slices: ReadonlyArray<Period>]>

/** Okabe and Ito's colours, which people with colour blindness can tell apart. */
const COLOURS = ["#56b4e9", "#e69f00", "#009e73", "#000000", "#d55e00", "#cc79a7", "#0072b2"]
const DASHES = ["solid", "dashed", "dotted"] as const

const WIDTH = 960
const PLOT_HEIGHT = 190
/** The room for a plot's name above it and its time axis beneath, and for its values on the left. */
const ABOVE = 30
const BENEATH = 34
const LEFT = 62
/** The longest that a name is drawn, in pixels. */
const NAME_WIDTH = 160
/** A legend entry's sample of its line, with the gaps around it. */
const LEGEND_KEY = 52

/** ECharts reads `{style|text}` in a label as markup. */
const label = (text: string): string => printable(text).replaceAll("|", "|\u200b").replaceAll("{", "{\u200b")

/** One measure over time, with a plot for each run on the same scale. `undefined` if there is no line to draw. */
export const drawChart = (echarts: typeof ECharts, runs: Runs, { read, title }: ChartSpec): string | undefined => {
  const values = runs.map(([, slices]) => slices.map(read))
  const lines = [...new Set(values.flatMap(([first]) => Object.keys(first)))]
  if (lines.length === 0) return undefined
  const finite = values.flat().flatMap((slice) => Object.values(slice)).filter(Number.isFinite)
  const highest = finite.reduce((a, b) => Math.max(a, b), 0)
  const lowest = finite.reduce((a, b) => Math.min(a, b), 0)
  const columns = Math.min(runs.length, 2)
  const legendWidth = lines.reduce((sum, name) => sum + LEGEND_KEY + Math.min(NAME_WIDTH, name.length * 8), 0)
  const header = 34 + 32 * Math.ceil(legendWidth / (WIDTH - LEGEND_KEY - NAME_WIDTH))
  const end = Math.max(...runs.map(([, slices]) => slices.at(-1)!.to))
  const [unit, suffix] = end > 18_000_000 ? [3_600_000, "h"] : end > 300_000 ? [60_000, "min"] : [1000, "s"]
  const sparse = lines.length <= 4 && runs.every(([, slices]) => slices.length <= 120)
  const cell = ABOVE + PLOT_HEIGHT + BENEATH
  const grid = runs.map((_, index) => ({
    left: LEFT + index % columns * WIDTH / columns,
    top: header + ABOVE + Math.floor(index / columns) * cell,
    width: WIDTH / columns - LEFT - 28,
    height: PLOT_HEIGHT,
    outerBoundsMode: "none" as const
  }))
  const height = header + Math.ceil(runs.length / columns) * cell
  const chart = echarts.init(null, null, { renderer: "svg", ssr: true, width: WIDTH, height })
  chart.setOption({
    animation: false,
    backgroundColor: "#ffffff",
    // Without a DOM, ECharts measures text as if it were Arial.
    textStyle: { fontFamily: "Arial, Helvetica, Liberation Sans, sans-serif" },
    title: [
      { text: title, left: 8, top: 6, textStyle: { fontSize: 16 } },
      ...runs.map(([name], index) => ({
        text: label(name),
        left: grid[index].left - 5,
        top: grid[index].top - ABOVE,
        textStyle: { fontSize: 13, width: grid[index].width, overflow: "truncate" }
      }))
    ],
    legend: {
      left: 8,
      top: 36,
      itemGap: 22,
      itemHeight: 10,
      data: lines.map((name) => ({ name: label(name), itemStyle: { opacity: 0 } })),
      textStyle: { width: NAME_WIDTH, overflow: "truncate" }
    },
    grid,
    xAxis: runs.map(([, slices], gridIndex) => ({
      gridIndex,
      max: slices.at(-1)!.to / unit,
      splitLine: { show: false },
      axisLabel: { formatter: (value: number) => `${figure(value, 3)} ${suffix}`, hideOverlap: true }
    })),
    yAxis: runs.map((_, gridIndex) => ({ gridIndex, min: -roundUp(-lowest), max: roundUp(highest) || 1 })),
    series: runs.flatMap(([, slices], run) =>
      lines.flatMap((name, line) => {
        if (!Object.hasOwn(values[run][0], name)) return []
        const drawn = (index: number): boolean => Number.isFinite(values[run][index]?.[name])
        return {
          type: "line",
          name: label(name),
          xAxisIndex: run,
          yAxisIndex: run,
          color: COLOURS[line % COLOURS.length],
          lineStyle: {
            // Where there is room, each is thinner than the one beneath it, so that lines which coincide all show.
            width: sparse ? 1.5 * (lines.length - line) : 1.5,
            type: DASHES[Math.floor(line / COLOURS.length) % DASHES.length]
          },
          symbol: "circle",
          data: slices.map(({ from, to }, index) => ({
            value: [(from + to) / 2 / unit, drawn(index) ? values[run][index][name] : null],
            // A point with no neighbour has no line to show it.
            symbol: drawn(index - 1) || drawn(index + 1) ? "none" : "circle"
          }))
        }
      })
    )
  })
  const svg = chart.renderToSVGString()
  chart.dispose()
  return svg
}

/** The next value that makes a tidy end for an axis. */
const roundUp = (value: number): number => {
  if (value <= 0) return 0
  const unit = 10 ** Math.floor(Math.log10(value))
  return unit * [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value * (1 - 1e-9))!
}
