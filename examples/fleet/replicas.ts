// Starts replica.ts in a process of its own.
import { Effect } from "effect"
import { fork } from "node:child_process"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

export interface Settings {
  readonly providerUrl: string
  /** Without one, the limit is the process's own. */
  readonly redisUrl?: string | undefined
  readonly limit: number
  readonly callers: number
  readonly lease?: number | undefined
}

export interface Progress {
  /** Calls by how they ended: "ok", a reason for refusal or an error's tag. */
  readonly outcomes: Readonly<Record<string, number>>
  /** For each caller, how many of its calls have ended. */
  readonly ended: ReadonlyArray<number>
}

export interface Launch {
  readonly nodeFlags?: ReadonlyArray<string>
  /** The checkout whose replica.ts to run. Default: this one. */
  readonly root?: string
}

/** Returns once the replica is calling. It is killed when the Scope closes. */
export const startReplica = Effect.fnUntraced(function*(settings: Settings, launch: Launch = {}) {
  const { nodeFlags = [], root = fileURLToPath(new URL("../..", import.meta.url)) } = launch
  const child = yield* Effect.acquireRelease(
    Effect.sync(() =>
      fork(join(root, "examples/fleet/replica.ts"), [JSON.stringify(settings)], {
        cwd: root,
        execArgv: ["--import", "tsx", ...nodeFlags]
      })
    ),
    (child) => Effect.sync(() => child.kill("SIGKILL"))
  )
  const reply = Effect.callback<Progress>((resume) => {
    const died = () => resume(Effect.die(new Error("A replica exited")))
    child.once("exit", died).once("message", (progress: Progress) => {
      child.off("exit", died)
      resume(Effect.succeed(progress))
    })
  })
  yield* reply
  return {
    progress: Effect.andThen(Effect.sync(() => child.send("progress")), reply),
    signal: (signal: NodeJS.Signals) => Effect.sync(() => void child.kill(signal))
  }
})
