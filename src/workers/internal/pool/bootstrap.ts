// The first code that a worker runs. It is text, so that it needs no file of its own in a bundle, and no loader.

import { LIMITS_KEY } from "../worker/memory.ts"
import type { Settings } from "./options.ts"

/**
 * A pipe that the parent never writes to. The kernel closes it when the parent ends, however that happens. The worker
 * writes to it only to say that it is killing itself for passing `memoryLimitMb`.
 */
export const LIFELINE_FD = 4

/** Windows has no process groups. Elsewhere a worker leads one, so that what its tasks spawn dies with it. */
export const LEADS_GROUP: boolean = process.platform !== "win32"

/**
 * Kills the process when its parent ends or its resident memory passes the limit. It runs on a thread of its own, since
 * a task that spins never lets the main thread see an event. It looks again before memory that grows by 4 MB a
 * millisecond could reach the limit, so an idle worker seldom wakes. Reading fails while no file descriptor is free.
 */
const watchdog = (
  memoryLimitMb: number
): string => `const kill = () => process.kill(${LEADS_GROUP ? "-" : ""}process.pid, "SIGKILL")
const lifeline = new (require("node:net").Socket)({ fd: ${LIFELINE_FD} }).on("error", () => {}).on("close", kill).resume()
const watch = () => {
  let free = 0
  try {
    free = ${memoryLimitMb} - process.memoryUsage.rss() / 2 ** 20
  } catch {}
  if (free < 0) lifeline.write("!", kill)
  else setTimeout(watch, Math.min(Math.max(free / 4, 2), 250))
}
watch()`

/** A service manager signals every process of a service at once, but it is for the parent to drain its workers. */
const guard = (
  memoryLimitMb: number
): string => `for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {})
new (require("node:worker_threads").Worker)(${
  JSON.stringify(watchdog(memoryLimitMb))
}, { eval: true, execArgv: [], env: {} }).unref()`

/**
 * A parent's loader does not reach a thread on Node 20, so a TypeScript entry gets the tsx that is installed beside it.
 * Only the ES module build of tsx's API can register. Without tsx, it is left to Node to strip the types.
 */
const importTypeScript = (entry: string): string => `const local = require("node:module").createRequire(${entry})
let api
try {
  const manifest = local.resolve("tsx/package.json")
  api = new URL(local(manifest).exports["./esm/api"].import.default, require("node:url").pathToFileURL(manifest))
} catch {}
Promise.resolve(api && import(api.href)).then((tsx) => (tsx?.register(), import(${entry})))`

/** Evaluated code has these as globals, which would make an ES module take itself for CommonJS. */
const tidy = `for (const name of ["require", "module", "exports", "__filename", "__dirname"]) delete globalThis[name]`

export const bootstrap = ({ entry, heapLimitMb, isolation, memoryLimitMb }: Settings): string => {
  const href = JSON.stringify(entry.href)
  const load = /\.[cm]?tsx?$/.test(entry.pathname) ? importTypeScript(href) : `import(${href})`
  const limits = `globalThis[Symbol.for("${LIMITS_KEY}")] = ${JSON.stringify({ heapLimitMb, memoryLimitMb })}`
  return `{\n${isolation === "process" ? guard(memoryLimitMb) : ""}\n${limits}\n${load}\n${tidy}\n}`
}
