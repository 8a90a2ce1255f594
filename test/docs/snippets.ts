import { readdirSync, readFileSync } from "node:fs"

// In the docs, each `ts` block follows a comment that names its source: <!-- examples/docs/file.ts --> for a whole
// file, or <!-- examples/docs/file.ts#name --> for the lines between "// #region name" and "// #endregion".

export const pages = [
  "README.md",
  "CHANGELOG.md",
  ...readdirSync("docs").filter((f) => f.endsWith(".md")).map((f) => `docs/${f}`)
]

export const SNIPPET = /<!-- (examples\/[^\s#]+)(?:#(\S+))? -->\n\n```(\w+)\n[\s\S]*?^```$/gm

const excerpt = (file: string, region: string | undefined): string => {
  const source = readFileSync(file, "utf8")
  if (region === undefined) return source
  const match = new RegExp(`^( *)// #region ${region}\\n([\\s\\S]*?)^ *// #endregion`, "m").exec(source)
  if (match === null) throw new Error(`${file} has no region "${region}"`)
  return match[2].replace(new RegExp(`^${match[1]}`, "gm"), "")
}

/** The page with every snippet as its source has it now. */
export const synced = (page: string): string =>
  readFileSync(page, "utf8").replace(
    SNIPPET,
    (block, file, region, language) =>
      `${block.slice(0, block.indexOf("\n"))}\n\n\`\`\`${language}\n${excerpt(file, region).trim()}\n\`\`\``
  )
