import type * as ECharts from "echarts"
import type { Condition, View } from "../view.ts"
import type { CardElement, makeCard } from "./card.ts"
import type { makeCharts } from "./charts.ts"
import type { makeControls } from "./controls.ts"
import type { makeFacts } from "./facts.ts"
import type { makeKit } from "./kit.ts"
import type { makeSections } from "./sections.ts"

export interface Parts {
  readonly makeCard: typeof makeCard
  readonly makeCharts: typeof makeCharts
  readonly makeControls: typeof makeControls
  readonly makeFacts: typeof makeFacts
  readonly makeKit: typeof makeKit
  readonly makeSections: typeof makeSections
}

/** Builds the page, and polls for as long as it is visible. */
export const main = (parts: Parts): void => {
  const POLL_MILLIS = 2000
  const PATIENCE_MILLIS = 8000

  // A proxy may have dropped the headers that forbid framing.
  if (window.top !== window) return document.body.append("This page cannot be shown in a frame.")

  const kit = parts.makeKit()
  const { button, clock, fill, h, line, number } = kit
  let latest: View | undefined
  let page = 1

  /** The page's own address, with any query that `authorize` reads. */
  const urlOf = (query: Record<string, string>) => {
    const url = new URL(location.origin + location.pathname + location.search)
    for (const [key, value] of Object.entries(query)) url.searchParams.set(key, value)
    return url.href
  }

  const request = async (query: Record<string, string>, init?: RequestInit) => {
    const signal = AbortSignal.timeout(PATIENCE_MILLIS)
    const response = await fetch(urlOf(query), { ...init, signal, redirect: "manual" }).catch(() => {
      throw new Error(`The server did not answer.${init ? " The change may or may not have been made." : ""}`)
    })
    if (response.ok) return response
    if (response.type === "opaqueredirect" || response.status === 401) throw new Error("Reload the page to log in.")
    const isOurs = response.headers.get("content-type")?.startsWith("text/plain")
    throw new Error(isOurs ? await response.text() : `The server answered ${response.status}.`)
  }

  const notice = h("p.muted")
  const library = new Promise<typeof ECharts>((resolve, reject) => {
    const script = Object.assign(h("script") as HTMLScriptElement, { nonce: document.currentScript!.nonce })
    script.addEventListener("load", () => resolve((window as unknown as { echarts: typeof ECharts }).echarts))
    script.addEventListener("error", reject)
    script.src = urlOf({ part: "charts" })
    document.head.append(script)
  })
  library.catch(() => fill(notice, "The charts did not load. The server needs the package echarts for them."))

  const cards = parts.makeCard(kit, {
    charts: parts.makeCharts(kit, library),
    facts: parts.makeFacts(kit),
    sections: parts.makeSections(kit),
    controls: parts.makeControls(kit, async (change) => {
      const headers = { "content-type": "application/json", "x-dashboard-token": latest?.control?.token ?? "" }
      await request({}, { method: "POST", headers, body: JSON.stringify(change) })
      void poll()
    })
  })

  const [totals, freshness, alarm, list, position] = ["span.badges", "small", "p.alarm", "main", "span"].map((s) =>
    h(s)
  )
  const filter = Object.assign(h("input") as HTMLInputElement, { type: "search", placeholder: "Filter by name" })
  const turnTo = (next: number) => {
    page = next
    scrollTo(0, 0)
    void poll()
  }
  const [previous, next] = [button("Previous", () => turnTo(page - 1)), button("Next", () => turnTo(page + 1))]
  filter.setAttribute("aria-label", filter.placeholder)
  filter.addEventListener("input", () => turnTo(1))
  alarm.setAttribute("role", "alert")
  previous.hidden = next.hidden = true
  document.body.append(
    h("header", h("h1", "Compartments"), totals, freshness, filter),
    alarm,
    list,
    h("footer", h("nav", previous, position, next), notice)
  )

  const shown = new Map<string, CardElement>()

  const show = (view: View) => {
    latest = view
    page = view.page
    const counts = (Object.entries(view.totals) as Array<[Condition, number]>).filter(([, count]) => count > 0)
    const [worst] = counts
    document.title = line(worst && worst[0] !== "healthy" && `${worst[1]} ${worst[0]}`, "Compartments")
    fill(totals, ...counts.map(([condition, count]) => cards.badge(condition, `${number(count)} ${condition}`)))
    fill(freshness, line(view.control === undefined && "Read-only", `Updated ${clock(view.now)}`))
    fill(
      position,
      view.matching === 0 ? "No compartments." : view.pages > 1 && `Page ${page} of ${view.pages}, worst first`
    )
    previous.hidden = page === 1
    next.hidden = page === view.pages
    for (const [name, card] of shown) {
      if (view.cards.some((each) => each.name === name)) continue
      card.dispose()
      card.element.remove()
      shown.delete(name)
    }
    view.cards.forEach((card, index) => {
      if (!shown.has(card.name)) shown.set(card.name, cards.create(card.name))
      const { element, show } = shown.get(card.name)!
      if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null)
      show(card, view)
    })
  }

  let polls = 0
  let timer: number | undefined

  const poll = async (): Promise<void> => {
    clearTimeout(timer)
    const turn = ++polls
    if (document.hidden && latest !== undefined) return
    const answer = await request({ part: "view", filter: filter.value, page: String(page) })
      .then((response) => response.json() as Promise<View>)
      .catch((error: Error) => error)
    if (turn !== polls) return
    timer = window.setTimeout(poll, POLL_MILLIS)
    const isStale = answer instanceof Error
    list.classList.toggle("stale", isStale)
    fill(alarm, isStale && `✖ Not live${latest ? ` since ${clock(latest.now)}` : ""}. ${answer.message}`)
    if (isStale) document.title = "Not live · Compartments"
    else show(answer)
  }

  document.addEventListener("visibilitychange", poll)
  void poll()
}
