import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"

/** Contenders run the compiler's output, as users do: tsx adds a cost to every closure. */
export const compile = (out: string): void => {
  execFileSync("npx", ["tsc", "--noEmit", "false", "--noCheck", "--rootDir", ".", "--outDir", out], {
    stdio: "inherit"
  })
  const exports = { ".": "./src/index.js", "./*": "./src/*/index.js" }
  writeFileSync(`${out}/package.json`, JSON.stringify({ name: "effect-bulkhead", type: "module", exports }))
}
