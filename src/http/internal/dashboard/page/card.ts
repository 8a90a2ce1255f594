import type { Card, Condition, View } from "../view.ts"
import type { Charts } from "./charts.ts"
import type { Controls } from "./controls.ts"
import type { Facts } from "./facts.ts"
import type { Kit } from "./kit.ts"
import type { Sections } from "./sections.ts"

/** It lasts for as long as its name is on the page, and so do its focus and what has been unfolded. */
export interface CardElement {
  readonly element: HTMLElement
  readonly show: (card: Card, view: View) => void
  readonly dispose: () => void
}

export interface Cards {
  readonly create: (name: string) => CardElement
  readonly badge: (condition: Condition, text: string) => HTMLElement
}

export const makeCard = (
  { button, fill, h }: Kit,
  { charts, controls, facts, sections }: { charts: Charts; controls: Controls; facts: Facts; sections: Sections }
): Cards => {
  const signs = { degraded: "✖", failing: "▲", refusing: "◆", healthy: "✓" }
  const badge: Cards["badge"] = (condition, text) => h(`span.badge.${condition}`, `${signs[condition]} ${text}`)

  const create = (name: string): CardElement => {
    const [badges, above, below, options] = [h("span.badges"), h("div.stack"), h("div.stack"), h("div")]
    const [calls, latency] = [charts("calls"), charts("latency")]
    const details = h("details", h("summary", "Options"), options)
    let latest: readonly [Card, View]
    const change = button("Change…", () => controls.open(...latest))
    const head = h("header", h("h2", h("bdi", name)), badges, change)
    const figures = h("div.charts", calls.element, latency.element)
    const element = h("article", head, above, figures, below, details)
    element.setAttribute("aria-label", name)

    const show: CardElement["show"] = (card, view) => {
      latest = [card, view]
      const { compartments, condition, history } = card
      const each = (...parts: Array<keyof Sections>) =>
        parts.flatMap((part) => compartments.map((one) => sections[part](one, view.now)))
      const mode = compartments.find((one) => one.mode)?.mode ?? "enforce"
      const description = compartments.find((one) => one.description)?.description
      // A fleet limit has the same calls as the bulkhead beside it.
      const holding = compartments.findLast((one) => one.holders?.length)
      const failed = compartments.find((one) => one.lastError)
      const isIdle = history === undefined ||
        ![history.succeeded, history.failed, history.refused, history.interrupted].flat().some(Boolean)
      element.className = condition
      fill(
        badges,
        badge(condition, condition),
        mode !== "enforce" && h("span.badge", mode === "off" ? "policies off" : "observing")
      )
      fill(above, description && h("p.muted", description), ...each("problems", "changes", "observation", "permits"))
      fill(
        below,
        isIdle && h("p.muted", history === undefined ? "It counts no calls here." : "No call has ended lately."),
        ...compartments.map((one) => facts(one, card)),
        failed && sections.lastError(failed, view.now),
        holding && sections.holders(holding, view.now)
      )
      fill(options, ...each("options"))
      details.hidden = !options.hasChildNodes()
      change.hidden = view.control === undefined || details.hidden
      figures.hidden = calls.element.hidden = isIdle
      latency.element.hidden = isIdle || history.mean.every((millis) => millis === null)
      for (const chart of [calls, latency]) if (!chart.element.hidden) chart.show(card, view)
    }
    return { element, show, dispose: () => [calls, latency].forEach((chart) => chart.dispose()) }
  }

  return { create, badge }
}
