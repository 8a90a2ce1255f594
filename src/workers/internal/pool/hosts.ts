import { type ChildProcess, spawn } from "node:child_process"
import type { Socket } from "node:net"
import { Worker } from "node:worker_threads"
import { bootstrap, LEADS_GROUP, LIFELINE_FD } from "./bootstrap.ts"
import type { Settings } from "./options.ts"

export interface Death {
  readonly outOfMemory: boolean
  readonly detail: string
}

/** The process or thread that a worker runs in. */
export interface Host {
  readonly handle: ChildProcess | Worker
  readonly kill: () => void
  /** Whether it keeps the parent's event loop alive. */
  readonly keepAlive: (on: boolean) => void
}

/** `onDeath` is called once, when nothing of the worker runs any more. */
type Start = (settings: Settings, onDeath: (death: Death) => void) => Host

/** How much of a worker's last output an error quotes. */
const TAIL_LENGTH = 2000

/** V8 prints a native stack after its reason for aborting, so the reason is sought further back than the quote. */
const KEPT_LENGTH = 16_384

/** How long a dead worker's last output may take, should a daemon that it started hold the pipe open. */
const LAST_OUTPUT_MILLIS = 250

const startProcess: Start = (settings, onDeath) => {
  const flags = [...settings.execArgv, `--max-old-space-size=${settings.heapLimitMb}`]
  const child = spawn(process.execPath, [...flags, "--eval", bootstrap(settings.entry, "process")], {
    env: { ...process.env, ...settings.env },
    stdio: ["ignore", "inherit", "pipe", "ipc", "pipe"],
    serialization: "advanced",
    detached: LEADS_GROUP
  })
  let output = ""
  let exited = false
  const kill = (): void => {
    if (exited || child.pid === undefined) return
    try {
      process.kill(LEADS_GROUP ? -child.pid : child.pid, "SIGKILL")
    } catch {
      // Nothing is left to kill.
    }
  }
  child.on("error", (error) => child.pid === undefined && onDeath({ outOfMemory: false, detail: error.message }))
  if (child.pid === undefined) return { handle: child, kill, keepAlive: () => {} }

  const pipes = [child.stderr, child.stdio[LIFELINE_FD]] as Array<Socket>
  for (const pipe of pipes) pipe.on("error", () => {}).unref()
  child.stderr!.setEncoding("utf8").on("data", (text: string) => {
    output = (output + text).slice(-KEPT_LENGTH)
    process.stderr.write(text)
  })
  child.once("exit", (code, signal) => {
    kill()
    exited = true
    const timer = setTimeout(() => pipes.forEach((pipe) => pipe.destroy()), LAST_OUTPUT_MILLIS)
    child.once("close", () => {
      clearTimeout(timer)
      const ending = signal === null ? `it exited with code ${code}` : `it was ended by ${signal}`
      const tail = output.slice(-TAIL_LENGTH).trim()
      onDeath({
        outOfMemory: code !== 0 &&
          /FATAL ERROR: .*heap out of memory|Fatal JavaScript (OOM|out of memory)/i.test(output),
        detail: tail === "" ? ending : `${ending}. Its last output:\n${tail}`
      })
    })
  })
  return { handle: child, kill, keepAlive: (on) => on ? child.ref() : (child.unref(), child.channel?.unref()) }
}

const startThread: Start = (settings, onDeath) => {
  const thread = new Worker(bootstrap(settings.entry, "thread"), {
    eval: true,
    env: { ...process.env, ...settings.env },
    execArgv: [...settings.execArgv],
    resourceLimits: { maxOldGenerationSizeMb: settings.heapLimitMb }
  })
  let thrown: NodeJS.ErrnoException | undefined
  thread.on("error", (error) => thrown = error)
  thread.once("exit", (code) =>
    onDeath({
      outOfMemory: thrown?.code === "ERR_WORKER_OUT_OF_MEMORY",
      detail: thrown === undefined ? `it exited with code ${code}` : `it threw ${String(thrown).slice(0, TAIL_LENGTH)}`
    }))
  return { handle: thread, kill: () => void thread.terminate(), keepAlive: (on) => on ? thread.ref() : thread.unref() }
}

export const hosts: Readonly<Record<Settings["isolation"], Start>> = { process: startProcess, thread: startThread }
