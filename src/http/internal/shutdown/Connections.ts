import * as Latch from "effect/Latch"
import type { IncomingMessage, Server, ServerResponse } from "node:http"
import type { Http2Session } from "node:http2"
import type { Duplex } from "node:stream"

/** The unfinished responses of one connection, oldest first. There are several only if the client pipelines. */
interface Connection {
  readonly responses: Array<ServerResponse>
  /** The response that tells the client to close. */
  last: ServerResponse | undefined
}

const PLAIN = { "content-type": "text/plain", "cache-control": "no-store" }

const ignore = (): void => {}

/** An event stream that the client opens again when it ends, as an `EventSource` does. */
const isSubscription = (response: ServerResponse): boolean => {
  if (response.req.method !== "GET" || !response.headersSent) return false
  // `getHeader` does not know the headers that were given to `writeHead` alone.
  const head = (response as { _header?: unknown })._header
  return typeof head === "string"
    ? /^content-type: *text\/event-stream/im.test(head)
    : String(response.getHeader("content-type")).startsWith("text/event-stream")
}

/**
 * Knows what a Node server has accepted, and answers its readiness probe. It stands before the server's listeners, so it
 * works with any framework, and no middleware can refuse a probe.
 *
 *     starting ── open() ──▶ ready ── leave() ──▶ leaving ── cutOff() ──▶ closed
 */
export class Connections {
  /** Opens when a request or a connection ends while the server is leaving. Whoever waits for it closes it. */
  readonly changed: Latch.Latch = Latch.makeUnsafe()
  private state: "starting" | "ready" | "leaving" | "closed" = "starting"
  private readonly connections = new Map<Duplex, Connection>()
  private readonly upgraded = new Set<Duplex>()
  private readonly sessions = new Set<Http2Session>()
  private readonly server: Server
  private readonly readinessPath: string
  private readonly emit: Server["emit"]

  constructor(server: Server, readinessPath: string) {
    this.server = server
    this.readinessPath = readinessPath
    const emit = this.emit = server.emit.bind(server)
    server.emit = (event: string, ...args: Array<unknown>) => this.intercept(event, args) || emit(event, ...args)
  }

  get isEmpty(): boolean {
    return this.connections.size === 0
  }

  /** Whether any connection has an unfinished response, or has become a WebSocket. */
  get isBusy(): boolean {
    if (this.upgraded.size > 0) return true
    for (const { responses } of this.connections.values()) if (responses.length > 0) return true
    return false
  }

  open(): void {
    this.state = "ready"
  }

  /** Fails the probe, and makes each connection's next response its last. */
  leave(): void {
    this.state = "leaving"
    for (const connection of this.connections.values()) this.tellToClose(connection)
  }

  stopListening(): void {
    // Node's `close` would also destroy the connections that look idle, although a request may be on its way over one,
    // or the end of a response still unsent.
    this.server.closeIdleConnections = ignore
    this.server.close()
    Reflect.deleteProperty(this.server, "closeIdleConnections")
    for (const session of this.sessions) session.close()
  }

  /**
   * Takes no more requests, and ends subscriptions. Any other unfinished response is broken off, so that it cannot pass
   * for whole. Returns how many were. WebSockets are left to their owner, which has a closing frame to send.
   */
  cutOff(): number {
    this.state = "closed"
    let broken = 0
    for (const [socket, { responses }] of this.connections) {
      if (responses.length === 1 && isSubscription(responses[0])) {
        // The handler may write once more before it hears of the end.
        responses[0].on("error", ignore).end()
      } else if (responses.length > 0) {
        broken += responses.length
        // An HTTP/2 stream that is destroyed without an error looks complete to its client.
        socket.destroy(responses[0].req.httpVersionMajor === 2 ? new Error("The server is shutting down") : undefined)
      }
    }
    return broken
  }

  /** Closes every connection, and leaves the server as it was found. */
  release(): void {
    for (const socket of this.connections.keys()) socket.destroy()
    this.server.emit = this.emit
  }

  /** Returns whether the event has been dealt with, and must not reach the server's listeners. */
  private intercept(event: string, args: ReadonlyArray<unknown>): boolean {
    if (event === "request" || event === "checkContinue") {
      return this.onRequest(args[0] as IncomingMessage, args[1] as ServerResponse)
    }
    if (event === "connection") this.track(args[0] as Duplex)
    else if (event === "upgrade") this.keepWhileOpen(this.upgraded, args[1] as Duplex)
    else if (event === "session") this.keepWhileOpen(this.sessions, args[0] as Http2Session)
    return false
  }

  private onRequest(request: IncomingMessage, response: ServerResponse): boolean {
    const connection = this.track(request.socket)
    const { last, responses } = connection
    // A "checkContinue" listener may pass its request on as a "request" event.
    if (responses.at(-1) === response) return false
    // No answer can follow the one that closes the connection. The client sends the request again, so it must not run.
    if (last?.headersSent === true && !last.shouldKeepAlive) return true
    responses.push(response)
    response.on("close", () => {
      responses.splice(responses.indexOf(response), 1)
      this.notify()
    })
    if (this.state === "leaving" || this.state === "closed") this.tellToClose(connection)
    if (this.state !== "closed" && !this.isProbe(request)) return false
    response.writeHead(this.state === "ready" ? 200 : 503, PLAIN).end(this.state)
    return true
  }

  private isProbe({ method, url = "" }: IncomingMessage): boolean {
    const path = this.readinessPath
    return url.startsWith(path) && (url.length === path.length || url[path.length] === "?") &&
      (method === "GET" || method === "HEAD" || method === "OPTIONS")
  }

  /** Only the newest response may say so, or those behind it would be lost. */
  private tellToClose(connection: Connection): void {
    const newest = connection.responses.at(-1)
    if (newest === undefined || newest.headersSent || !newest.shouldKeepAlive) return
    if (connection.last !== undefined) connection.last.shouldKeepAlive = true
    connection.last = newest
    newest.shouldKeepAlive = false
  }

  private track(socket: Duplex): Connection {
    let connection = this.connections.get(socket)
    if (connection === undefined) {
      this.connections.set(socket, connection = { responses: [], last: undefined })
      socket.once("close", () => {
        this.connections.delete(socket)
        this.notify()
      })
    }
    return connection
  }

  private keepWhileOpen<A extends Duplex | Http2Session>(set: Set<A>, member: A): void {
    set.add(member)
    member.once("close", () => {
      set.delete(member)
      this.notify()
    })
  }

  private notify(): void {
    if (this.state === "leaving") this.changed.openUnsafe()
  }
}
