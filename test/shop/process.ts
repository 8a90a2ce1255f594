import { Effect } from "effect"
import { spawn } from "node:child_process"
import { fileURLToPath } from "node:url"
import { call, eventually, until } from "../http/support.ts"

const main = fileURLToPath(new URL("../../examples/shop/main.ts", import.meta.url))

/** Starts the shop as a process, which is killed when the Scope closes. */
const spawnShop = Effect.fnUntraced(function*(env: Record<string, string> = {}) {
  const { PORT: _, PROVIDER_URL: __, REDIS_URL: ___, ...inherited } = process.env
  const child = yield* Effect.acquireRelease(
    Effect.sync(() => spawn(process.execPath, ["--import", "tsx", main], { env: { ...inherited, ...env } })),
    (child) => Effect.sync(() => child.kill("SIGKILL"))
  )
  const state = { child, output: "", ended: false }
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => state.output += chunk)
  child.on("close", () => state.ended = true)
  return state
})

/** Longer than any test, so that a busy machine does not trip them. */
const timeLimits = {
  DELIVERY_TIMEOUT: "10 minutes",
  DELIVERY_DEADLINE: "10 minutes",
  OPERATIONS_BULKHEAD_DRAIN: "10 minutes",
  REPORT_TIMEOUT: "10 minutes"
}

/** A shop that is listening. */
export const startShop = Effect.fnUntraced(function*(env: Record<string, string> = {}) {
  const running = yield* spawnShop({ ...timeLimits, ...env })
  yield* eventually(() => running.ended || running.output.includes("Listening on"))
  const url = /Listening on (\S+)/.exec(running.output)?.[1]
  if (url === undefined) return yield* Effect.die(new Error(running.output))
  const json = (path: string, method = "GET") =>
    Effect.map(call(url + path, { method }), ({ text }) => JSON.parse(text))
  const bulkhead = (name: string) =>
    Effect.map(json("/status"), ({ compartments }) => compartments.find((c: any) => c.name === name).bulkhead)
  const reaches = (id: string, ...states: Array<string>) =>
    until(Effect.delay(json(`/reports/${id}`), 50), ({ state }) => states.includes(state))
  return { running, url, json, bulkhead, reaches }
})
