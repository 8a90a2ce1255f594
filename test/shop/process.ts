import { Effect } from "effect"
import { fileURLToPath } from "node:url"
import { startServer } from "../http/shutdown/support.ts"
import { call, until } from "../http/support.ts"

const main = fileURLToPath(new URL("../../examples/shop/main.ts", import.meta.url))

/** Longer than any test, so that a busy machine does not trip them. */
const timeLimits = {
  DELIVERY_TIMEOUT: "10 minutes",
  DELIVERY_DEADLINE: "10 minutes",
  SHUTDOWN_DRAIN: "10 minutes",
  REPORT_TIMEOUT: "10 minutes"
}

/** A shop that is ready, in a process that is killed when the Scope closes. */
export const startShop = Effect.fnUntraced(function*(env: Record<string, string> = {}) {
  const { PORT: _, PROVIDER_URL: __, REDIS_URL: ___, ...inherited } = process.env
  const server = yield* startServer(["--import", "tsx", main], { ...inherited, ...timeLimits, ...env })
  const json = (path: string, method = "GET") =>
    Effect.map(call(server.url + path, { method }), ({ text }) => JSON.parse(text))
  const bulkhead = (name: string) =>
    Effect.map(json("/status"), ({ compartments }) => compartments.find((c: any) => c.name === name).bulkhead)
  const reaches = (id: string, ...states: Array<string>) =>
    until(Effect.delay(json(`/reports/${id}`), 50), ({ state }) => states.includes(state))
  return { ...server, json, bulkhead, reaches }
})
