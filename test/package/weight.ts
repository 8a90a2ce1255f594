import { buildSync } from "esbuild"
import { deepStrictEqual, ok } from "node:assert"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { gzipSync } from "node:zlib"

/** A dependency takes its policies as data, so a bundle has them all. Raise these only for a new one. */
const MAX_KB = { example: 131, byModule: 118, bulkhead: 80 }

const BULKHEAD = `
  import { Effect } from "effect"
  import { Bulkhead, Work } from "effect-bulkhead"
  const call = Effect.flatMap(Bulkhead.make({ name: "db", limit: 8 }), (bulkhead) => bulkhead(Work.promise(fetch)))
  await Effect.runPromise(Effect.scoped(call))`

/** esbuild keeps the whole of a module that is imported through a package's index. */
const byModule = (program: string) =>
  program.replace(
    /import \{ (.+?) \} from "(effect|effect-bulkhead)"/g,
    (_, names: string, from: string) =>
      names.split(", ").map((name) => `import * as ${name} from "${from}/${name}"`).join("\n")
  )

const bundle = (project: string, contents: string) =>
  buildSync({
    stdin: { contents, resolveDir: project },
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
    metafile: true
  })

const kilobytes = (project: string, contents: string) =>
  Math.round(gzipSync(bundle(project, contents).outputFiles[0].contents).length / 1000)

/** `project` has the package installed, and the README's example as main.js. */
export const checkWeight = (project: string): void => {
  const example = readFileSync(join(project, "main.js"), "utf8")
  const programs = [
    ["The README's example", example, MAX_KB.example],
    ["The same, imported by module", byModule(example), MAX_KB.byModule],
    ["A bulkhead alone, imported by module", byModule(BULKHEAD), MAX_KB.bulkhead]
  ] as const
  for (const [name, program, max] of programs) {
    const size = kilobytes(project, program)
    console.log(`${name}: ${size} KB, bundled and gzipped.`)
    ok(size <= max, `That is over ${max} KB. Look for a namespace that is destructured or passed on.`)
  }

  const loadedBy = (path: string) => Object.keys(bundle(project, `export * from "${path}"`).metafile.inputs)
  const isHeavy = (file: string) => /encoding\/(Yaml|Toml|Json5|Jsonc)|config\/document|ratelimit/i.test(file)
  ok(loadedBy("effect-bulkhead").some(isHeavy))
  deepStrictEqual(loadedBy("effect-bulkhead/Bulkhead").filter(isHeavy), [])
  console.log("effect-bulkhead/Bulkhead loads no parser of config files, and no rate limiter.")
}
