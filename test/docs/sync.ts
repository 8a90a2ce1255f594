// npm run docs:sync [-- page ...] copies the snippets from their source files into the docs.
import { writeFileSync } from "node:fs"
import { pages, synced } from "./snippets.ts"

for (const page of process.argv.length > 2 ? process.argv.slice(2) : pages) writeFileSync(page, synced(page))
