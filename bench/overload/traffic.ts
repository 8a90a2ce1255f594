// Raw sockets and fixed requests, so that making the load costs far less than serving it.
import { once } from "node:events"
import { connect, type Socket } from "node:net"
import { setTimeout } from "node:timers/promises"

export type Connections = "open" | "new"

/** Random arrivals at `perSecond`, from and until a time in milliseconds. */
export interface Flow {
  readonly perSecond: number
  readonly from?: number
  readonly until: number
  readonly headers?: string
}

export interface Request {
  readonly flow: Flow
  readonly due: number
  /** 0 while there is no answer. */
  status: number
  answeredAt: number
}

/** A client gives up after this many milliseconds. */
export const PATIENCE = 1000

const POOL = 600

const schedule = (flows: ReadonlyArray<Flow>): Array<Request> => {
  let seed = 1
  const random = () => (seed = seed * 48271 % 2147483647) / 2147483647
  return flows.flatMap((flow) => {
    const requests: Array<Request> = []
    for (let due = flow.from ?? 0; (due -= Math.log(random()) * 1000 / flow.perSecond) < flow.until;) {
      requests.push({ flow, due, status: 0, answeredAt: Infinity })
    }
    return requests
  }).sort((a, b) => a.due - b.due)
}

/** Sends each request on an idle connection, or on one of its own. */
export class Client {
  private readonly port: number
  private readonly connections: Connections
  private readonly sockets = new Map<Socket, ((status: number) => void) | undefined>()
  private readonly idle: Array<Socket> = []
  private readonly waiting: Array<() => void> = []
  private readonly buffer = Buffer.alloc(4096)

  private constructor(port: number, connections: Connections) {
    this.port = port
    this.connections = connections
  }

  /** Every open connection has been accepted and used once by the time that this returns. */
  static async make(port: number, connections: Connections): Promise<Client> {
    const client = new Client(port, connections)
    for (let count = 0; count < POOL; count += 20) {
      const opened = connections === "open" ? Array.from({ length: 20 }, () => client.open()) : []
      await Promise.all(opened.map((socket) => once(socket, "connect")))
      client.idle.push(...opened)
      await Promise.all(Array.from({ length: 20 }, () => new Promise((resolve) => client.send("", resolve))))
    }
    return client
  }

  send(headers: string, onStatus: (status: number) => void): void {
    const socket = this.connections === "new" ? this.open() : this.idle.pop()
    if (socket === undefined) return void this.waiting.push(() => this.send(headers, onStatus))
    this.sockets.set(socket, onStatus)
    socket.write(`GET / HTTP/1.1\r\nHost: bench\r\n${headers}\r\n`, "latin1")
  }

  close(): void {
    for (const socket of this.sockets.keys()) socket.destroy()
  }

  private open(): Socket {
    const { buffer } = this
    const callback = (): boolean => {
      const onStatus = this.sockets.get(socket)
      if (onStatus === undefined || buffer.toString("latin1", 0, 5) !== "HTTP/") return true
      this.sockets.set(socket, undefined)
      if (this.connections === "open") this.idle.push(socket)
      else this.sockets.delete(socket.resetAndDestroy())
      this.waiting.shift()?.()
      onStatus(Number(buffer.toString("latin1", 9, 12)))
      return true
    }
    const socket: Socket = connect({ host: "127.0.0.1", port: this.port, noDelay: true, onread: { buffer, callback } })
    this.sockets.set(socket.on("error", () => {}), undefined)
    return socket
  }
}

/** Sends each request when it is due, whatever has become of those before it. */
export const offer = async (client: Client, flows: ReadonlyArray<Flow>): Promise<Array<Request>> => {
  const requests = schedule(flows)
  const start = performance.now()
  const now = () => performance.now() - start
  let unanswered = requests.length
  for (const request of requests) {
    while (request.due > now()) await setTimeout(1)
    client.send(request.flow.headers ?? "", (status) => {
      Object.assign(request, { status, answeredAt: now() })
      unanswered--
    })
  }
  const isOver = () => unanswered === 0 || now() > requests.at(-1)!.due + PATIENCE
  while (!isOver()) await setTimeout(5)
  return requests
}

/** The answers in a second to callers that each send again as soon as they have one. */
export const saturate = async (client: Client, millis: number): Promise<number> => {
  let answers = 0
  const call = (): void => client.send("", () => (answers++, call()))
  for (let caller = 0; caller < 16; caller++) call()
  await setTimeout(millis / 4)
  const [before, start] = [answers, performance.now()]
  await setTimeout(millis * 3 / 4)
  return (answers - before) * 1000 / (performance.now() - start)
}
