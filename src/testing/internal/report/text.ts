export interface Table {
  readonly head: ReadonlyArray<string>
  readonly rows: ReadonlyArray<ReadonlyArray<string>>
  /** The columns that hold words. The rest hold figures. */
  readonly words: ReadonlyArray<number>
}

const NONE = "-"

export const figure = (value: number, digits = 0): string =>
  Number.isNaN(value) ? NONE : value.toLocaleString("en-US", { maximumFractionDigits: digits })

/** Never rounds to 0% or 100%, which would hide a few successes or failures. */
export const percent = (share: number): string => {
  if (Number.isNaN(share)) return NONE
  return `${figure(share > 0 && share < 1 ? Math.min(99.99, Math.max(0.01, share * 100)) : share * 100, 2)}%`
}

export const millis = (value: number): string => Number.isNaN(value) ? NONE : `${figure(value, value < 100 ? 1 : 0)} ms`

export const seconds = (value: number): string => `${figure(value / 1000, 3)} s`

export const breakdown = (counts: Readonly<Record<string, number>>): string =>
  Object.entries(counts).sort(([, a], [, b]) => b - a).map(([label, count]) => `${label} ${figure(count)}`).join(", ")

/** Replaces control characters, so that a name cannot break a row or send commands to the terminal. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, " ")

export const toText = ({ head, rows, words }: Table): string => {
  const lines = [head, ...rows].map((row) => row.map(printable))
  const widths = head.map((_, column) => Math.max(...lines.map((row) => row[column].length)))
  return lines
    .map((row) => row.map((cell, i) => words.includes(i) ? cell.padEnd(widths[i]) : cell.padStart(widths[i])))
    .map((cells) => cells.join("  ").trimEnd())
    .join("\n")
}
