import { spawn } from "node:child_process"
import type { Socket } from "node:net"
import { Worker } from "node:worker_threads"
import type { ToWorker } from "../worker/messages.ts"
import { bootstrap, LEADS_GROUP, LIFELINE_FD } from "./bootstrap.ts"
import { processFlags, startWithOwnHeap, threadLimits, withoutHeapFlags } from "./heapFlags.ts"
import type { Settings } from "./options.ts"

/** How a worker's process or thread ended. */
export interface HostExit {
  readonly limitReached?: "heapLimitMb" | "memoryLimitMb" | undefined
  readonly detail: string
}

/** The process or thread that a worker runs in. */
export interface Host {
  /** Throws if the message cannot be copied. */
  readonly send: (message: ToWorker) => void
  readonly kill: () => void
  /** Whether it keeps the parent's event loop alive. */
  readonly keepAlive: (on: boolean) => void
}

export interface HostEvents {
  /** A task may post messages of its own, which arrive as anything. */
  readonly onMessage: (message: unknown) => void
  /** It can take no more tasks, though it may not have ended yet. */
  readonly onBroken: () => void
  /** Called once, when nothing of the worker runs any more. */
  readonly onExit: (exit: HostExit) => void
}

type Start = (settings: Settings, events: HostEvents) => Host

/** How much of a worker's last output an error quotes. */
const TAIL_LENGTH = 2000

/** How much is searched for `HEAP_EXHAUSTED`. V8 prints a long native stack after those words. */
const KEPT_LENGTH = 16_384

const HEAP_EXHAUSTED = /FATAL ERROR: .*heap out of memory|Fatal JavaScript (OOM|out of memory)/i

/** How long a dead worker's last output may take, should a daemon that it started hold the pipe open. */
const LAST_OUTPUT_MILLIS = 250

const startProcess: Start = (settings, { onBroken, onExit, onMessage }) => {
  const child = spawn(process.execPath, [...processFlags(settings), "--eval", bootstrap(settings)], {
    env: withoutHeapFlags({ ...process.env, ...settings.env }),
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
  child.on("error", (error) => child.pid === undefined ? onExit({ detail: error.message }) : onBroken())
  if (child.pid === undefined) return { send: () => {}, kill, keepAlive: () => {} }

  const pipes = [child.stderr, child.stdio[LIFELINE_FD]] as Array<Socket>
  child.on("message", onMessage).channel?.unref()
  for (const pipe of pipes) pipe.on("error", () => {}).unref()
  let overMemoryLimit = false
  child.stdio[LIFELINE_FD]!.on("data", () => overMemoryLimit = true)
  child.stderr!.setEncoding("utf8").on("data", (text: string) => {
    output = (output + text).slice(-KEPT_LENGTH)
    process.stderr.write(text)
  })
  child.once("exit", (code, signal) => {
    kill()
    exited = true
    onBroken()
    const timer = setTimeout(() => pipes.forEach((pipe) => pipe.destroy()), LAST_OUTPUT_MILLIS)
    child.once("close", () => {
      clearTimeout(timer)
      const ending = signal === null ? `it exited with code ${code}` : `it was ended by ${signal}`
      const tail = output.slice(-TAIL_LENGTH).trim()
      const overHeapLimit = code !== 0 && HEAP_EXHAUSTED.test(output)
      onExit({
        limitReached: overHeapLimit ? "heapLimitMb" : overMemoryLimit ? "memoryLimitMb" : undefined,
        detail: tail === "" ? ending : `${ending}. Its last output:\n${tail}`
      })
    })
  })
  return { send: (message) => void child.send(message), kill, keepAlive: (on) => on ? child.ref() : child.unref() }
}

const startThread: Start = (settings, { onBroken, onExit, onMessage }) => {
  const thread = startWithOwnHeap(() => new Worker(bootstrap(settings), {
    eval: true,
    env: { ...process.env, ...settings.env },
    execArgv: [...settings.execArgv],
    resourceLimits: threadLimits(settings)
  }))
  let thrown: NodeJS.ErrnoException | undefined
  thread.on("message", onMessage).on("messageerror", onBroken).on("error", (error) => {
    thrown = error
    onBroken()
  })
  thread.once("exit", (code) =>
    onExit({
      limitReached: thrown?.code === "ERR_WORKER_OUT_OF_MEMORY" ? "heapLimitMb" : undefined,
      detail: thrown === undefined ? `it exited with code ${code}` : `it threw ${String(thrown).slice(0, TAIL_LENGTH)}`
    }))
  return {
    send: (message) => thread.postMessage(message),
    kill: () => void thread.terminate(),
    keepAlive: (on) => on ? thread.ref() : thread.unref()
  }
}

export const hosts: Readonly<Record<Settings["isolation"], Start>> = { process: startProcess, thread: startThread }
