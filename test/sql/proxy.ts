import { Effect } from "effect"
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"

export interface Fault {
  /** Text that the client sends, once. */
  readonly at: string
  /** The connection is cut before the server gets that text, or when it answers. */
  readonly cut: "request" | "answer"
}

const isCancelRequest = (chunk: Buffer) => chunk.length === 16 && chunk.readInt32BE(4) === 80877102

/** A TCP proxy on loopback in front of a PostgreSQL, which can cut its connections. */
export const proxyTo = Effect.fnUntraced(function*(port: number) {
  const sockets = new Set<Socket>()
  const proxy = {
    port: 0,
    fault: undefined as Fault | undefined,
    dropsCancels: false,
    cutAll: () => sockets.forEach((socket) => socket.destroy())
  }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: "127.0.0.1", port, noDelay: true })
    const cut = () => [client, upstream].forEach((socket) => socket.destroy())
    let cutsAnswer = false
    for (const socket of [client, upstream]) {
      sockets.add(socket.on("error", cut).on("close", () => (sockets.delete(socket), cut())))
    }
    client.on("data", (chunk: Buffer) => {
      if (proxy.dropsCancels && isCancelRequest(chunk)) return cut()
      const { fault } = proxy
      if (fault !== undefined && chunk.includes(fault.at)) {
        proxy.fault = undefined
        if (fault.cut === "request") return cut()
        cutsAnswer = true
      }
      upstream.write(chunk)
    })
    upstream.on("data", (chunk: Buffer) => cutsAnswer ? cut() : client.write(chunk))
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
    () => Effect.promise(() => (proxy.cutAll(), once(server.close(), "close")))
  )
  proxy.port = (server.address() as AddressInfo).port
  return proxy
})
