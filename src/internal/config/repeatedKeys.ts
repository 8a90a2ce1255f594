import type { Path } from "./settings.ts"

export interface RepeatedKey {
  readonly path: Path
  readonly lines: readonly [first: number, second: number]
}

/** Strings, comments, brackets, colons and line ends. Nothing else in valid JSON bears on where a key is. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\/\/[^\r\n]*|\/\*[^]*?\*\/|[{}[\]:\n]/g

/** Keys that come twice in one object of valid JSONC. Its parser keeps the last and says nothing. */
export const repeatedKeys = (text: string): Array<RepeatedKey> => {
  const repeated: Array<RepeatedKey> = []
  const open: Array<{ readonly lines: Map<string, number>; key: string }> = []
  let line = 1
  let lastString = ""
  for (const [token] of text.matchAll(TOKEN)) {
    if (token === "{" || token === "[") open.push({ lines: new Map(), key: "[]" })
    else if (token === "}" || token === "]") open.pop()
    else if (token.startsWith("\"")) lastString = token
    else if (token === ":") {
      const object = open.at(-1)!
      object.key = JSON.parse(lastString) as string
      const first = object.lines.get(object.key)
      if (first === undefined) object.lines.set(object.key, line)
      else repeated.push({ path: open.map(({ key }) => key), lines: [first, line] })
    } else line += token.split("\n").length - 1
  }
  return repeated
}

export const hasOnlyComments = (text: string): boolean =>
  text.replace(TOKEN, (token) => token.startsWith("/") ? "" : token).trim() === ""
