import type { Change } from "../change.ts"
import type { Card, View } from "../view.ts"
import type { Kit } from "./kit.ts"

export interface Controls {
  readonly open: (card: Card, view: View) => void
}

/**
 * The controls are in a dialog that no refresh touches. So what is being typed stays, and a card that moves cannot put
 * another's button under the pointer. `send` rejects with the reason for a refusal.
 */
export const makeControls = ({ button, fill, h }: Kit, send: (change: Change) => Promise<void>): Controls => {
  const select = (choices: ReadonlyArray<string>, chosen: string) => {
    const element = h("select", ...choices.map((choice) => h("option", choice))) as HTMLSelectElement
    element.value = chosen
    return element
  }

  const labelled = (label: string, field: HTMLElement) => {
    field.setAttribute("aria-label", label)
    return h("label", h("span", label), field)
  }

  const open: Controls["open"] = ({ compartments, name }, { control }) => {
    const options = compartments.flatMap((each) => each.options ?? [])
    let mode: string | undefined = compartments.find((each) => each.mode)?.mode
    const forever = "until taken back"
    const expiry = select(["5 minutes", "15 minutes", "1 hour", "8 hours", "1 day", forever], "1 hour")
    const outcome = h("p.outcome")
    outcome.setAttribute("role", "status")
    const fields = h("fieldset") as HTMLFieldSetElement

    const warning = h("p.bad")
    const warnOfMode = () => {
      warning.hidden = mode === undefined || mode === "enforce"
      fill(warning, `The mode is ${mode}, so no limit, timeout or breaker stops a call until you enforce.`)
    }
    warnOfMode()

    const run = (change: Change, done: string) => {
      const focused = document.activeElement as HTMLElement | null
      fields.disabled = true
      fill(outcome, "Sending…")
      void send(change).then(() => h("span.good", `✓ ${done}`), (error: Error) => h("span.bad", `✖ ${error.message}`))
        .then((message) => {
          fields.disabled = false
          focused?.focus()
          if (change.action === "set" && message.className === "good") mode = change.changes.mode as string ?? mode
          fill(outcome, message)
          warnOfMode()
          // The fields no longer have the values that are in force, and the card does.
          if (change.action === "clear" && message.className === "good") dialog.close()
        })
    }

    const set = (path: string, value: string | boolean) => {
      const changes = path.split(".").reduceRight<unknown>((inner, key) => ({ [key]: inner }), value)
      const expiresIn = expiry.value === forever ? undefined : expiry.value
      const unit = path === "timeout" && /^[\d.]+$/.test(String(value)) ? " ms" : ""
      const done = `${path} is ${value}${unit} ${expiresIn === undefined ? forever : `for ${expiresIn}`}.`
      run({ action: "set", name, changes: changes as Record<string, unknown>, expiresIn }, done)
    }

    const row = (path: string, field: HTMLInputElement | HTMLSelectElement) => {
      const form = h("form", labelled(path, field), button("Set"))
      form.addEventListener("submit", (event) => {
        event.preventDefault()
        set(path, field.value.trim())
      })
      return form
    }

    const sizes = options.filter(({ path }) => /(^timeout|\.limit(\.min|\.max)?)$/.test(path)).map(
      ({ path, value }) => {
        const input = Object.assign(h("input") as HTMLInputElement, { value: String(value), required: true })
        if (typeof value === "number") input.inputMode = "numeric"
        return row(path, input)
      }
    )

    fill(
      fields,
      labelled("A change lasts", expiry),
      ...sizes,
      mode && row("mode", select(["enforce", "observe", "off"], mode)),
      compartments.some(({ breaker }) => breaker) && h(
        "div.actions",
        button("Force the breaker open", () => set("breaker.forcedOpen", true)),
        button("Reset the breaker", () => run({ action: "resetBreaker", name }, "The breaker is closed."))
      ),
      h(
        "div.actions",
        button("Take back all changes", () => run({ action: "clear", name }, "All changes are taken back."))
      )
    )
    const dialog = h(
      "dialog",
      h("header", h("h2", "Change ", h("bdi", name)), button("Close", () => dialog.close())),
      h(
        "p.muted",
        control?.reachesFleet ? "Changes reach every process of the fleet." : "Changes reach this process only."
      ),
      fields,
      warning,
      outcome
    ) as HTMLDialogElement
    dialog.setAttribute("aria-label", `Change ${name}`)
    dialog.addEventListener("close", () => dialog.remove())
    document.body.append(dialog)
    dialog.showModal()
  }

  return { open }
}
