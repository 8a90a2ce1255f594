import { afterAll, beforeAll } from "@effect/vitest"
import { execFile } from "node:child_process"
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"

export const root = fileURLToPath(new URL("..", import.meta.url))

export const execute = promisify(execFile)

/**
 * A project of the programs in `folder`, compiled, with this package and `others` installed in it and no tsx. Returns the
 * path of a program there. It starts several times faster than a TypeScript one.
 */
export const installedProject = (folder: string, others: ReadonlyArray<string> = []): (name: string) => string => {
  let project: string
  beforeAll(async () => {
    project = mkdtempSync(join(tmpdir(), "installed-project-"))
    const config = {
      extends: join(root, "tsconfig.json"),
      compilerOptions: { noEmit: false, noCheck: true, types: [], rootDir: root, outDir: "out" },
      include: [join(root, folder)]
    }
    writeFileSync(join(project, "tsconfig.json"), JSON.stringify(config))
    writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }))
    await execute(join(root, "node_modules/.bin/tsc"), ["-p", project])
    const modules = join(project, "node_modules")
    mkdirSync(modules)
    cpSync(join(project, "out/src"), join(modules, "effect-bulkhead/dist"), { recursive: true })
    cpSync(join(root, "package.json"), join(modules, "effect-bulkhead/package.json"))
    for (const name of ["effect", "@effect", ...others]) {
      symlinkSync(join(root, "node_modules", name), join(modules, name))
    }
  })
  afterAll(() => rmSync(project, { recursive: true }))
  return (name) => join(project, "out", folder, `${name}.js`)
}
