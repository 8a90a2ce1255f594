import type { Compartment } from "../../../../Status.ts"
import type { Child, Kit } from "./kit.ts"

/** The parts of a card that hold no state, each made anew from a compartment. `now` is on the server's clock. */
export type Sections = Readonly<
  Record<
    "problems" | "changes" | "permits" | "observation" | "holders" | "lastError" | "options",
    (compartment: Compartment, now: number) => Child
  >
>

export const makeSections = ({ clock, duration, h, line, number, percent }: Kit): Sections => {
  const table = (heads: Array<string>, rows: Array<Array<Child>>) =>
    h(
      "table",
      h("thead", h("tr", ...heads.map((head) => h("th", head)))),
      h("tbody", ...rows.map((cells) => h("tr", ...cells.map((cell) => h("td", cell)))))
    )

  const ago = (time: string, now: number) =>
    duration(Math.max(1000, Math.round((now - Date.parse(time)) / 1000) * 1000))

  const lasting = (millis: number | undefined) => millis === undefined ? "" : `, ${duration(millis)} left`

  const segment = (kind: string, count: number) => {
    const element = h(`i.${kind}`)
    element.style.flexGrow = String(count)
    return count > 0 && element
  }

  const key = (kind: string, count: number, label: string = kind) =>
    h(count > 0 ? "span.key" : "span.key.muted", h(`i.swatch.${kind}`), h("b", number(count)), ` ${label}`)

  return {
    problems: ({ degradedSince, problems }, now) =>
      problems.length > 0 && h(
        "div.note.problems",
        ...problems.map((problem) => h("p", problem)),
        degradedSince && h("small", `Since ${clock(degradedSince)}, ${ago(degradedSince, now)} ago`)
      ),

    changes: ({ options = [] }) => {
      const changed = options.filter(({ source }) => source === "control")
      return changed.length > 0 && h(
        "div.note",
        h("h3", "Changed by hand"),
        ...changed.map(({ expiresInMillis, path, value }) =>
          h("p", h("code", `${path} = ${value}`), lasting(expiresInMillis) || ", until taken back")
        )
      )
    },

    permits: ({ bulkhead, calls, scope }) => {
      const held = bulkhead ?? calls
      if (held === undefined) return undefined
      const { abandoned, active, stuck } = held
      const title = bulkhead === undefined
        ? `In flight: ${number(active)}, with no limit`
        : scope === "fleet"
        ? `Fleet permits: ${number(active)} of ${number(bulkhead.limit)} held here`
        : `Permits: ${number(active)} of ${number(bulkhead.limit)} held`
      const permits = bulkhead && h(
        "div.permits",
        segment("running", active - abandoned),
        segment("abandoned", abandoned),
        segment("free", bulkhead.limit - active)
      )
      const queue = bulkhead && segment("queued", Math.min(1, bulkhead.queued / Math.max(1, bulkhead.limit)))
      return h(
        "div",
        h(
          "div.legend",
          h("h3", title),
          key("running", active - abandoned),
          key("abandoned", abandoned, stuck > 0 ? `abandoned (${number(stuck)} stuck)` : "abandoned"),
          bulkhead && key("queued", bulkhead.queued)
        ),
        bulkhead && h("div.bar", permits, queue)
      )
    },

    observation: ({ mode, observation }) => {
      if (mode !== "observe" || observation === undefined) return undefined
      const { byPolicy, calls, recommended, wouldCutOff, wouldRefuse } = observation
      const share = (count: number) => h("b", `${number(count)} (${percent(calls && count / calls)})`)
      const reasons = Object.entries(byPolicy).flatMap(([policy, counts]) =>
        Object.entries(counts).map(([reason, count]) => `${policy} ${reason}: ${number(count)}`)
      )
      return h(
        "div.note",
        h("h3", "Observing: every call runs"),
        h(
          "p",
          `Of ${number(calls)} calls it would have refused `,
          share(wouldRefuse),
          " and cut off ",
          share(wouldCutOff)
        ),
        reasons.length > 0 && h("small", line(...reasons)),
        recommended &&
          h("p", "Recommended: ", h("b", `limit ${recommended.limit}, timeout ${duration(recommended.timeoutMillis)}`)),
        recommended && h("small", `${recommended.reasoning}.`),
        h("small", "The permits and the breaker below are as they would have been.")
      )
    },

    holders: ({ holders = [] }) =>
      holders.length > 0 && table(
        ["Oldest holders", "Age", "State", "Key"],
        holders.map(({ ageMillis, key, partition, span, state }) => [
          h("bdi", span ?? "(no span)"),
          duration(ageMillis),
          state === "abandoned" || state === "stuck" ? h("b.bad", state) : state,
          h("bdi", line(partition, key) || "–")
        ])
      ),

    lastError: ({ lastError }, now) =>
      lastError && h("div", h("h3", `Last error, ${ago(lastError.at, now)} ago`), h("code.error", lastError.message)),

    options: ({ options = [] }) =>
      options.length > 0 && table(
        ["Option", "Value", "Source"],
        options.map(({ expiresInMillis, path, source, value }) => [
          h("code", path),
          h("bdi", String(value)),
          h(source === "default" ? "span.muted" : "span", source + lasting(expiresInMillis))
        ])
      )
  }
}
