// Installs the package outside the checkout, from a tarball and from a git URL, as a user would, and runs the README's
// first example there. The git URL installs the last commit.
import { match } from "node:assert"
import { execFileSync } from "node:child_process"
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"

const run = (cwd: string, command: string, ...args: Array<string>) =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] })

const { devDependencies, name, version } = JSON.parse(readFileSync("package.json", "utf8"))
const pinned = (...names: Array<string>) => names.map((name) => `${name}@${devDependencies[name]}`)
/** A library's declarations have to name the types that it infers from ours, which the `./types/*` export allows. */
const LIBRARY = `
import { Effect, Schema } from "effect"
import { Bulkhead, Dependency, Fallback } from "effect-bulkhead"
export class Db extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 }, breaker: {}, timeout: 1 }) {}
export const Errors = Schema.Union([Bulkhead.BulkheadError])
export const call = Db.protect(Effect.void)
export const fallback = Fallback.when(Db.refused, () => Effect.void)`

const root = mkdtempSync(join(tmpdir(), "effect-bulkhead-"))

try {
  run(".", "npm", "pack", "--pack-destination", root)
  const sources = { tarball: join(root, `${name}-${version}.tgz`), git: `git+${pathToFileURL(process.cwd()).href}` }
  for (const [kind, source] of Object.entries(sources)) {
    const project = join(root, kind)
    mkdirSync(project)
    writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }))
    copyFileSync("examples/docs/readme.ts", join(project, "main.ts"))
    run(project, "npm", "install", source, ...pinned("effect", "typescript"))
    run(project, "npx", "tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "main.ts")
    writeFileSync(join(project, "library.ts"), LIBRARY)
    run(project, "npx", "tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "--declaration", "library.ts")
    match(run(project, process.execPath, "main.js"), /'arrives on Tuesday', 'arrives on Tuesday', 'no estimate'/)
    // These need no optional peer until a feature asks for it.
    const imports = ["http", "fleet", "testing"].map((path) => `import "${name}/${path}"`).join("\n")
    run(project, process.execPath, "--input-type=module", "--eval", imports)
    run(project, "npm", "install", ...pinned("redis"))
    run(project, process.execPath, "--input-type=module", "--eval", `import "${name}/redis"`)
    console.log(`Installed from the ${kind}: the README's example type-checks and runs.`)
  }
} finally {
  rmSync(root, { recursive: true })
}
