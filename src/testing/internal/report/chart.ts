import type * as ECharts from "echarts"
import type { Period } from "../record/types.ts"
import type { Measure } from "./measures.ts"
import { figure, printable } from "./text.ts"

export type Runs = ReadonlyArray<readonly [name: string, slices: ReadonlyArray<Period>]>

/** Okabe and Ito's colours, which people with colour blindness can tell apart. */
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
const DASHES = ["solid", "dashed", "dotted"] as const

const WIDTH = 960
const PLOT_HEIGHT = 190
/** The room for a plot's name above it and its time axis beneath, and for its values on the left. */
const ABOVE = 30
const BENEATH = 34
const LEFT = 62
/** The longest that a name is drawn, in pixels. */
const NAME_WIDTH = 160

/** ECharts reads `{style|text}` in a label as markup. */
const label = (text: string): string => printable(text).replaceAll("|", "|\u200b").replaceAll("{", "{\u200b")

/** One measure over time, with a plot for each run on the same scale. `undefined` if there is no line to draw. */
export const drawChart = (echarts: typeof ECharts, runs: Runs, { read, title }: Measure): string | undefined => {
  const values = runs.map(([, slices]) => slices.map(read))
  const lines = [...new Set(values.flatMap(([first]) => Object.keys(first)))]
  if (lines.length === 0) return undefined
  const highest = values.flat().flatMap(Object.values).filter(Number.isFinite).reduce((a, b) => Math.max(a, b), 0)
  const lowest = values.flat().flatMap(Object.values).filter(Number.isFinite).reduce((a, b) => Math.min(a, b), 0)
  const columns = Math.min(runs.length, 2)
  const header = 42 + 24 * Math.ceil(lines.length / 4)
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
    textStyle: { fontFamily: "sans-serif" },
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
      max: slices.at(-1)!.to / 1000,
      splitLine: { show: false },
      axisLabel: { formatter: (value: number) => `${figure(value, 3)} s`, hideOverlap: true }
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
          lineStyle: { width: 2, type: DASHES[line % DASHES.length] },
          symbol: "circle",
          data: slices.map(({ from, to }, index) => ({
            value: [(from + to) / 2000, drawn(index) ? values[run][index][name] : null],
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
