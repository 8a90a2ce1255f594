// Installs the package outside the checkout, from a tarball and from a git URL, as a user would, and runs the README's
// first example there. The git URL installs the last commit.
import { deepStrictEqual, match } from "node:assert"
import { execFileSync } from "node:child_process"
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { publicModules, sourceFiles } from "./modules.ts"
import { checkWeight } from "./weight.ts"

const run = (cwd: string, command: string, ...args: Array<string>) =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] })

const { devDependencies, name, version } = JSON.parse(readFileSync("package.json", "utf8"))
const pinned = (...names: Array<string>) => names.map((name) => `${name}@${devDependencies[name]}`)
const SUBPATHS = ["http", "fleet", "promise", "redis", "rpc", "sql", "testing", "workers"]
const TSC = ["tsc", "--strict", "--skipLibCheck", "--module", "nodenext"]

/** Whether each of these paths can be imported in the project, or else Node's error code. */
const importing = (project: string, paths: ReadonlyArray<string>): Record<string, string> => {
  const script = `
    const results = {}
    for (const path of ${JSON.stringify(paths)}) {
      results[path] = await import("${name}/" + path).then(() => "ok", (error) => error.code ?? String(error))
    }
    console.log(JSON.stringify(results))`
  return JSON.parse(run(project, process.execPath, "--input-type=module", "--eval", script))
}

const expectImports = (project: string, paths: ReadonlyArray<string>, result: string) =>
  deepStrictEqual(importing(project, paths), Object.fromEntries(paths.map((path) => [path, result])))

const withoutExtension = (file: string) => file.slice(0, -".ts".length)

const checkExports = (project: string) => {
  const paths = [...SUBPATHS, ...publicModules.map(withoutExtension)]
  // The others need no optional peer until a feature asks for it.
  expectImports(project, paths.filter((path) => !path.startsWith("redis")), "ok")
  run(project, "npm", "install", ...pinned("redis", "@types/node"))
  expectImports(project, paths, "ok")
  const hidden = sourceFiles.filter((file) => !publicModules.includes(file)).map(withoutExtension)
  expectImports(project, hidden, "ERR_PACKAGE_PATH_NOT_EXPORTED")
}

const checkDeclarations = (project: string) => {
  copyFileSync("test/package/library.ts", join(project, "library.ts"))
  run(project, "npx", ...TSC, "--declaration", "library.ts")
  const lines = readFileSync(join(project, "library.d.ts"), "utf8").split("\n")
  deepStrictEqual(lines.filter((line) => /internal|node_modules|\bany\b/.test(line)), [])
}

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
    run(project, "npx", ...TSC, "main.ts")
    match(run(project, process.execPath, "main.js"), /'charged', 'declined', 'unknown', 'not charged'/)
    console.log(`Installed from the ${kind}: the README's example type-checks and runs.`)
    if (kind !== "tarball") continue
    checkWeight(project)
    checkExports(project)
    checkDeclarations(project)
    console.log("Each public module can be imported, no other file can, and a library can export what it infers.")
  }
} finally {
  rmSync(root, { recursive: true })
}
