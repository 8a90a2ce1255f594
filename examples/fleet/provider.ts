// A provider that counts its own concurrency, and so does not take the fleet's word for it.
import { Effect } from "effect"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"

/** Answers each request after `millis`. A request counts until it is answered or its connection closes. */
export const startProvider = Effect.fnUntraced(function*(millis: number) {
  const counts = { running: 0, peak: 0, started: 0 }
  const server = createServer((_request, response) => {
    counts.started++
    counts.peak = Math.max(counts.peak, ++counts.running)
    const end = () => {
      clearTimeout(timer)
      counts.running--
      response.off("close", end).end()
    }
    const timer = setTimeout(end, millis)
    response.on("close", end)
  })
  yield* Effect.acquireRelease(
    Effect.callback<void>((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void))),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, counts }
})
