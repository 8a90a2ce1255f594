import { buildSync } from "esbuild"
import { deepStrictEqual, ok } from "node:assert"
import { gzipSync } from "node:zlib"

/** A dependency takes its policies as data, so a bundle has them all. Raise this only for a new one. */
const MAX_KB = 130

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
  const example = kilobytes(project, `import "./main.js"`)
  const effect = kilobytes(project, `import { Effect } from "effect"; console.log(Effect.runSync(Effect.void))`)
  console.log(`The README's example bundles to ${example} KB gzipped, and Effect alone to ${effect} KB.`)
  ok(example <= MAX_KB, `The bundle is over ${MAX_KB} KB. Look for a namespace that is destructured or passed on.`)

  const loadedBy = (path: string) => Object.keys(bundle(project, `export * from "${path}"`).metafile.inputs)
  const isHeavy = (file: string) => /encoding\/(Yaml|Toml|Json5|Jsonc)|config\/document|ratelimit/i.test(file)
  ok(loadedBy("effect-bulkhead").some(isHeavy))
  deepStrictEqual(loadedBy("effect-bulkhead/Bulkhead").filter(isHeavy), [])
  console.log("effect-bulkhead/Bulkhead loads no parser of config files, and no rate limiter.")
}
