import type { Table } from "./text.ts"

const escape = (text: string): string => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 960px; margin: 2rem auto; padding: 0 1rem }
h1, h2 { line-height: 1.25; overflow-wrap: anywhere }
h2 { margin-top: 2rem; padding-bottom: .3rem; border-bottom: 1px solid #d1d9e0 }
.scroll { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #e6eaef; text-align: right; white-space: nowrap }
th { background: #f6f8fa }
.words { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 7rem }
.note { color: #a40e26 }
svg { display: block; width: 100%; min-width: 640px; height: auto }`

const toHtml = ({ head, rows, words }: Table): string => {
  const row = (tag: string, cells: ReadonlyArray<string>): string =>
    `<tr>${
      cells.map((cell, i) => `<${tag}${words.includes(i) ? ` class="words"` : ""}>${escape(cell)}</${tag}>`).join("")
    }</tr>`
  return `<div class="scroll"><table>${row("th", head)}${rows.map((cells) => row("td", cells)).join("")}</table></div>`
}

export interface Section {
  readonly name: string
  readonly tables: ReadonlyArray<Table>
  readonly notes: ReadonlyArray<string>
}

/** `charts` are SVG. The page's policy forbids scripts and requests, so it is safe to open and to pass on. */
export const page = (title: string, sections: ReadonlyArray<Section>, charts: ReadonlyArray<string>): string =>
  [
    `<!doctype html>`,
    `<html lang="en">`,
    `<meta charset="utf-8">`,
    `<meta name="viewport" content="width=device-width, initial-scale=1">`,
    `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">`,
    `<title>${escape(title)}</title>`,
    `<style>${STYLE}</style>`,
    `<h1>${escape(title)}</h1>`,
    ...sections.flatMap(({ name, notes, tables }) => [
      `<h2>${escape(name || "Whole run")}</h2>`,
      ...tables.map(toHtml),
      ...notes.map((note) => `<p class="note">${escape(note)}</p>`)
    ]),
    `<h2>Over time</h2>`,
    ...charts.map((svg) => `<div class="scroll">${svg}</div>`),
    `</html>\n`
  ].join("\n")
