/// <reference lib="dom" />
/// <reference lib="dom.iterable" />

/** Text always becomes a text node. What is absent or false is left out. */
export type Child = Node | string | false | undefined

export interface Kit {
  /** `spec` is a tag and its classes, as in `"p.muted"`. */
  readonly h: (spec: string, ...children: ReadonlyArray<Child>) => HTMLElement
  readonly button: (label: string, onClick?: () => void) => HTMLButtonElement
  /** Leaves alone the children that are as they should be, so that selected text stays selected. */
  readonly fill: (parent: Element, ...children: ReadonlyArray<Child>) => void
  readonly number: (value: number) => string
  readonly percent: (share: number) => string
  readonly duration: (millis: number) => string
  readonly clock: (time: number | string) => string
  /** The parts that are there, with a dot between them. */
  readonly line: (...parts: ReadonlyArray<string | false | undefined>) => string
}

export const makeKit = (): Kit => {
  const present = (children: ReadonlyArray<Child>): Array<Node> =>
    children.flatMap((child) => !child ? [] : typeof child === "string" ? new Text(child) : child)

  const h: Kit["h"] = (spec, ...children) => {
    const [tag, ...classes] = spec.split(".")
    const element = document.createElement(tag)
    element.classList.add(...classes)
    element.append(...present(children))
    return element
  }

  const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 })
  const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 })
  const time = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" })
  const number = (value: number) => (Math.abs(value) < 10 ? small : whole).format(value)
  const units = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]] as const

  return {
    h,
    number,
    button: (label, onClick) => {
      const button = h("button", label) as HTMLButtonElement
      if (onClick !== undefined) button.addEventListener("click", onClick)
      return button
    },
    fill: (parent, ...children) => {
      const nodes = present(children)
      nodes.forEach((node, index) => {
        const old = parent.childNodes[index]
        if (old === undefined) parent.append(node)
        else if (!old.isEqualNode(node)) old.replaceWith(node)
      })
      while (parent.childNodes.length > nodes.length) parent.lastChild!.remove()
    },
    percent: (share) => `${number(share * 100)}%`,
    duration: (millis) => {
      const [unit, size] = units.find(([, size]) => millis >= size) ?? ["ms", 1]
      return `${number(millis / size)}\u00a0${unit}`
    },
    clock: (at) => time.format(new Date(at)),
    line: (...parts) => parts.filter(Boolean).join(" · ")
  }
}
