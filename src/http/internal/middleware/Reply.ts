import type * as HttpBody from "effect/http/HttpBody"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"

type Method = (...args: Array<unknown>) => unknown

interface Socket {
  readonly destroyed: boolean
  readonly readableEnded: boolean
  readonly errored: unknown
  destroy(): unknown
}

/** The parts of Node's `ServerResponse` that are used here. */
export interface NodeResponse {
  readonly req: {
    readonly method?: string
    readonly complete: boolean
    readonly httpVersionMajor: number
    readonly socket?: Socket | null
    destroy(error: Error): unknown
  }
  readonly socket: unknown
  readonly destroyed: boolean
  readonly headersSent: boolean
  readonly writableEnded: boolean
  readonly writableNeedDrain: boolean
  statusCode: number
  writeHead: Method
  write: Method
  end: Method
  destroy: Method
  getHeader(name: string): unknown
  setHeader(name: string, value: string): unknown
  removeHeader(name: string): unknown
  on(event: "close" | "pipe", listener: () => void): unknown
}

/** The parts of Fastify's reply. */
interface FastifyReply {
  readonly raw: NodeResponse
  code(status: number): FastifyReply
  headers(headers: object): FastifyReply
  send(body: unknown): unknown
}

/** The methods that throw, or raise an error event, once a response has ended. */
const WRITERS = ["setHeader", "setHeaders", "appendHeader", "removeHeader", "writeHead", "flushHeaders", "write"]

/** The response of Express, which is Node's, or the reply of Fastify, which has Node's inside. */
export class Reply {
  readonly raw: NodeResponse
  private readonly fastify: FastifyReply | undefined

  constructor(response: object) {
    this.fastify = "raw" in response ? response as FastifyReply : undefined
    this.raw = this.fastify?.raw ?? response as NodeResponse
  }

  get isClientGone(): boolean {
    return this.raw.destroyed || this.isSocketGone
  }

  get isSocketGone(): boolean {
    return this.raw.req.socket?.destroyed === true
  }

  /**
   * For a response that was cut off after its head. Express meets an error at that point by destroying the socket, and
   * leaves the response as it is.
   */
  whenGivenUp(listener: () => void): void {
    const { httpVersionMajor, socket } = this.raw.req
    if (!this.raw.headersSent || httpVersionMajor !== 1 || socket?.destroyed !== true) return
    const wasTheClient = socket.readableEnded || Boolean(socket.errored)
    if (wasTheClient) socket.destroy = () => (listener(), socket)
    else listener()
  }

  /** Answers a request whose handler never started. The framework's own hooks and headers apply. */
  refuse(answer: HttpServerResponse): void {
    if (this.fastify === undefined) return this.write(answer)
    this.fastify.code(answer.status).headers(answer.headers).send(bytesOf(answer))
  }

  /**
   * Answers in place of a handler that is still running. What that handler sends later is dropped, as it would otherwise
   * throw where nothing catches it, and `onEnd` hears when it has done.
   */
  takeOver(answer: HttpServerResponse, onEnd: () => void): void {
    const { fastify, raw } = this
    // They would describe the handler's body.
    for (const name of ["content-encoding", "content-disposition", "cache-control", "etag"]) raw.removeHeader(name)
    this.write(answer)
    for (const name of WRITERS) Object.assign(raw, { [name]: () => raw })
    raw.end = () => (onEnd(), raw)
    // Error handlers end only a response that they think is unsent.
    Object.defineProperty(raw, "headersSent", { value: false })
    // A handler that waits for the rest of an upload would wait for as long as the client likes.
    raw.on("close", () => raw.req.complete || raw.req.destroy(new Error("The request ran out of time")))
    if (fastify === undefined) return
    // Fastify skips the steps that remain once a reply has been sent, and so would never say that it has done.
    Object.defineProperties(fastify, { sent: { value: false }, send: { value: () => (onEnd(), fastify) } })
  }

  private write(answer: HttpServerResponse): void {
    this.raw.statusCode = answer.status
    for (const [name, value] of Object.entries(answer.headers)) this.raw.setHeader(name, value)
    this.raw.end(bytesOf(answer))
  }
}

const bytesOf = (answer: HttpServerResponse): Uint8Array => (answer.body as HttpBody.Uint8Array).body
