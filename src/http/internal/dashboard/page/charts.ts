import type * as ECharts from "echarts"
import type { Card, Measure, View } from "../view.ts"
import type { Kit } from "./kit.ts"

export interface Chart {
  readonly element: HTMLElement
  readonly show: (card: Card, view: View) => void
  readonly dispose: () => void
}

export type Charts = (kind: "calls" | "latency") => Chart

/** A chart's legend has the latest figures. It draws only while it is in sight and ECharts has loaded. */
export const makeCharts = ({ clock, duration, fill, h, number }: Kit, library: Promise<typeof ECharts>): Charts => {
  // Each line has a pattern of its own, which the legend repeats, so colour is never all that tells them apart.
  const lines = {
    calls: [["succeeded", "solid"], ["refused", [6, 3]], ["failed", [2, 2]], ["interrupted", [8, 2, 2, 2]]],
    latency: [["mean", "solid"], ["p99", [6, 3]]]
  } as const

  const labelOf = (measure: Measure, { compartments }: Card): string =>
    measure === "p99"
      ? "99% within"
      : measure === "succeeded" && !compartments.some(({ bulkhead, outcomes }) => bulkhead ?? outcomes)
      ? "admitted"
      : measure

  const linesOf = (kind: keyof typeof lines, { compartments, history }: Card) =>
    [...lines[kind]].filter(([measure]) => {
      const isBreakerAlone = compartments.every((each) => each.breaker && !each.outcomes && !each.bulkhead)
      const isAlwaysShown = kind === "latency" || measure === "refused" || (measure === "succeeded" && !isBreakerAlone)
      return isAlwaysShown || history![measure].some(Boolean)
    })

  const optionOf = (kind: keyof typeof lines, card: Card, view: View): ECharts.EChartsOption => {
    const theme = getComputedStyle(document.body)
    const colour = (name: string) => theme.getPropertyValue(`--${name}`)
    const format = kind === "calls" ? number : duration
    const axisLabel = { color: colour("muted"), fontSize: 11, hideOverlap: true }
    const end = view.times.at(-1)!
    const start = Math.min(view.times[0], end - 30_000)
    return {
      animation: false,
      textStyle: { fontFamily: theme.fontFamily },
      grid: { left: 52, right: 8, top: 8, bottom: 20, outerBoundsMode: "none" },
      // Drawn on the canvas, so that nothing in it can be taken for HTML.
      tooltip: {
        trigger: "axis",
        renderMode: "richText",
        confine: true,
        backgroundColor: colour("card"),
        textStyle: { color: colour("text"), fontSize: 11 },
        padding: 4,
        formatter: (hit) => {
          const points = [hit].flat().map(({ seriesName, value }) =>
            [seriesName, ...value as [number, number | null]] as const
          )
          const values = points.flatMap(([name, , value]) => value === null ? [] : `${name} ${format(value)}`)
          return [clock(points[0][1]), ...values].join("\n")
        }
      },
      xAxis: {
        type: "time",
        min: start,
        max: end,
        splitNumber: 3,
        axisLine: { lineStyle: { color: colour("line") } },
        axisLabel: { ...axisLabel, formatter: (time: number) => clock(time) }
      },
      yAxis: {
        type: "value",
        splitNumber: 2,
        splitLine: { lineStyle: { color: colour("line") } },
        axisLabel: { ...axisLabel, formatter: (value: number) => value === 0 ? "0" : format(value) }
      },
      series: linesOf(kind, card).map(([measure, type]) => {
        const values = card.history![measure]
        // A point with a gap on either side makes no line, so it gets a dot.
        const isAlone = (index: number) => (values[index - 1] ?? values[index + 1] ?? null) === null
        return {
          type: "line",
          name: labelOf(measure, card),
          color: colour(measure),
          symbol: "none",
          symbolSize: 4,
          lineStyle: { width: 2, type: type === "solid" ? type : [...type] },
          ...type === "solid" && { areaStyle: { opacity: 0.1 } },
          data: values.map((value, index) => {
            const point = [view.times[index], value]
            return value !== null && isAlone(index) ? { value: point, symbol: "circle" } : point
          })
        }
      })
    }
  }

  return (kind) => {
    const legend = h("figcaption")
    const plot = h("div.plot")
    plot.setAttribute("aria-hidden", "true")
    let echarts: typeof ECharts | undefined
    let chart: ECharts.ECharts | undefined
    let latest: readonly [Card, View] | undefined
    let isInSight = false

    const draw = () => {
      if (echarts === undefined || latest === undefined || !isInSight || plot.clientWidth === 0) return
      chart ??= echarts.init(plot)
      if (chart.getWidth() !== plot.clientWidth) chart.resize()
      chart.setOption(optionOf(kind, ...latest), { replaceMerge: "series" })
    }
    const sight = new IntersectionObserver((entries) => {
      isInSight = entries.at(-1)!.isIntersecting
      draw()
    }, { rootMargin: "200px" })
    const size = new ResizeObserver(() => chart && chart.getWidth() !== plot.clientWidth && draw())
    sight.observe(plot)
    size.observe(plot)
    library.then((loaded) => (echarts = loaded, draw()), () => plot.remove())

    return {
      element: h("figure", legend, plot),
      show: (card, view) => {
        latest = [card, view]
        const figures = linesOf(kind, card).map(([measure]) => {
          const value = card.history![measure].at(-1) ?? null
          const [stroke, label] = [h(`i.stroke.${measure}`), labelOf(measure, card)]
          if (value === null) return h("span.key.muted", stroke, label)
          return kind === "calls"
            ? h("span.key", stroke, h("b", number(value)), ` ${label}`)
            : h("span.key", stroke, `${label} `, h("b", duration(value)))
        })
        fill(legend, h("h3", kind === "calls" ? "Calls a second" : "Latency"), ...figures)
        draw()
      },
      dispose: () => {
        latest = undefined
        sight.disconnect()
        size.disconnect()
        chart?.dispose()
        chart = undefined
      }
    }
  }
}
