import { Effect, type Scope } from "effect"
import { spawn, spawnSync } from "node:child_process"
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"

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
