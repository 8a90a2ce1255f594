// Somebody else's service: a plain Node server that knows nothing of the shop's limits.
import { Effect } from "effect"
import { createServer, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"

export interface DemoProvider {
  readonly url: string
  /** How long a quote takes. */
  millis: number
  /** While it is down, it answers 500 at once. */
  down: boolean
  /** The quotes that it is working on. It goes on with those whose callers have left. */
  working: number
  /** Called as each request arrives. It may deal with the response itself, and then returns true. */
  onRequest: (response: ServerResponse) => boolean
  /** Sends a quote at once. */
  readonly answer: (response: ServerResponse) => void
}

const answer = (response: ServerResponse): void =>
  void response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ days: 2, cents: 495 }))

/** Listens on a free loopback port until the Scope closes. */
export const startProvider = Effect.fnUntraced(function*(millis: number) {
  const server = createServer(({ url = "" }, response) => {
    if (!url.startsWith("/quote?")) {
      response.writeHead(404).end()
    } else if (provider.down) {
      response.writeHead(500).end()
    } else if (!provider.onRequest(response)) {
      provider.working++
      setTimeout(() => {
        provider.working--
        answer(response)
      }, provider.millis).unref()
    }
  })
  yield* Effect.acquireRelease(
    Effect.callback<void>((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void))),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  const provider: DemoProvider = { url, millis, down: false, working: 0, onRequest: () => false, answer }
  return provider
})
