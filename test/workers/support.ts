import { afterAll, beforeAll } from "@effect/vitest"
import { Effect, type Scope } from "effect"
import { execFile, spawn, spawnSync } from "node:child_process"
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"

export const root = fileURLToPath(new URL("../..", import.meta.url))

export const execute = promisify(execFile)

/**
 * A project of compiled fixtures, with this package installed in it and no tsx. Returns the path of a fixture there.
 * Its workers also start several times faster than TypeScript ones.
 */
export const installedProject = (): (fixture: string) => string => {
  let project: string
  beforeAll(async () => {
    project = mkdtempSync(join(tmpdir(), "workers-project-"))
    const config = {
      extends: join(root, "tsconfig.json"),
      compilerOptions: { noEmit: false, noCheck: true, types: [], rootDir: root, outDir: "out" },
      include: [join(root, "test/workers/fixtures")]
    }
    writeFileSync(join(project, "tsconfig.json"), JSON.stringify(config))
    writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }))
    await execute(join(root, "node_modules/.bin/tsc"), ["-p", project])
    const modules = join(project, "node_modules")
    mkdirSync(modules)
    cpSync(join(project, "out/src"), join(modules, "effect-bulkhead/dist"), { recursive: true })
    cpSync(join(root, "package.json"), join(modules, "effect-bulkhead/package.json"))
    for (const peer of ["effect", "@effect"]) symlinkSync(join(root, "node_modules", peer), join(modules, peer))
  })
  afterAll(() => rmSync(project, { recursive: true }))
  return (fixture) => join(project, "out/test/workers/fixtures", `${fixture}.js`)
}

export const tempDir: Effect.Effect<string, never, Scope.Scope> = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "workers-"))),
  (dir) => Effect.sync(() => rmSync(dir, { recursive: true }))
)

/** Polls in real time, also under TestClock. */
export const until = <A, E, R>(read: Effect.Effect<A, E, R>, holds: (value: A) => boolean): Effect.Effect<A, E, R> =>
  Effect.gen(function*() {
    for (;;) {
      const value = yield* read
      if (holds(value)) return value
      yield* Effect.promise(() => setTimeout(5))
    }
  })

export const eventually = (holds: () => boolean) => until(Effect.void, holds)

/** The pid that a task writes to the file when it starts. */
export const pidIn = (file: string) =>
  Effect.map(eventually(() => existsSync(file)), () => Number(readFileSync(file, "utf8")))

/** An orphan stays a zombie where nothing reaps it, as in some containers. */
export const isAlive = (pid: number): boolean => {
  try {
    process.kill(pid, 0)
  } catch {
    return false
  }
  const state = process.platform === "linux"
    ? spawnSync("cat", [`/proc/${pid}/stat`]).stdout.toString().split(") ")[1]
    : spawnSync("ps", ["-o", "stat=", "-p", `${pid}`]).stdout.toString()
  return /^\s*[^Z\s]/.test(state ?? "")
}

/** Runs a script with plain node until the Scope closes. */
export const node = (...args: Array<string>) =>
  Effect.acquireRelease(
    Effect.sync(() => spawn(process.execPath, args, { stdio: "inherit" })),
    (child) => Effect.sync(() => child.kill("SIGKILL"))
  )
