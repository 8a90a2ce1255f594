import { isIP } from "node:net"
import { createClient, ErrorReply } from "redis"
import { type Address, type Credentials, format, type Settings } from "./settings.ts"

export type Command = ReadonlyArray<string>

/** What a server says of itself. No ACL can forbid the question. */
export interface Hello {
  readonly mode: "standalone" | "sentinel" | "cluster"
  readonly role?: "master" | "replica"
}

export const HELLO: Command = ["HELLO", "3"]

/** Bounds the commands that wait for a server that answers, but too slowly. */
const MAX_PENDING = 100_000

/** A refused connection to a name with several addresses has a code and no message. */
const describe = (error: unknown): string =>
  error instanceof Error ? error.message || (error as NodeJS.ErrnoException).code || error.name : String(error)

/**
 * One socket to one server. It never reconnects, so no command can outlive it and run later on another. Its timers are
 * real ones, since a server does not follow `TestClock`.
 */
export class Connection {
  readonly address: Address
  /** Aborted when it closes, with the error that its commands fail with. */
  readonly closed: AbortSignal
  /** Settles when the handshake has ended. */
  readonly ready: Promise<void>
  /** Whether the socket broke after it had worked, as an idle one does when the server or a proxy ends it. */
  dropped = false
  private established = false
  private readonly controller = new AbortController()
  private readonly client
  private readonly timeout: number
  private readonly password: string
  private pending = 0
  private replies = 0
  private watchdog: NodeJS.Timeout | undefined = undefined

  constructor(address: Address, settings: Settings, credentials: Credentials = settings.credentials) {
    const { database, timeout, tls } = settings
    this.address = address
    this.closed = this.controller.signal
    this.timeout = timeout
    this.password = credentials.password
    // Only the signal can close a socket that is still connecting.
    const socket = { ...address, signal: this.closed, reconnectStrategy: false, connectTimeout: timeout } as const
    const servername = isIP(address.host) === 0 ? { servername: address.host } : {}
    this.client = createClient({
      socket: tls === undefined ? socket : { ...servername, ...tls, ...socket, tls: true },
      ...credentials.username !== "" && { username: credentials.username },
      password: credentials.password,
      commandOptions: { timeout: 0 },
      commandsQueueMaxLength: MAX_PENDING,
      disableClientInfo: true,
      maintNotifications: "disabled"
    })
    this.client.on("error", (error) => {
      this.dropped = this.established
      this.close(describe(error))
    })
    this.ready = this.watched(this.handshake(database)).catch((error) => {
      this.close(describe(error))
      throw this.closed.reason
    })
    // A connection can be closed before any command waits for it.
    this.ready.catch(() => {})
  }

  /** Fails if the server stays silent. If `signal` aborts before the command is written, it never is. */
  async send<A>(command: Command, signal?: AbortSignal): Promise<A> {
    await this.ready
    return this.watched(this.write<A>(command, signal))
  }

  /** With no time limit, for a command such as `BLPOP`. */
  async sendBlocking<A>(command: Command, signal: AbortSignal): Promise<A> {
    await this.ready
    return this.write<A>(command, signal)
  }

  async subscribe(channel: string, listener: (message: string, channel: string) => void): Promise<void> {
    await this.ready
    await this.watched(this.client.subscribe(channel, listener))
  }

  close(reason: string): void {
    if (this.closed.aborted) return
    clearTimeout(this.watchdog)
    // A server that does not know HELLO quotes its arguments, the password among them.
    const shown = this.password !== "" && reason.includes("HELLO") ? reason.replaceAll(this.password, "***") : reason
    this.controller.abort(new Error(`Redis at ${format(this.address)}: ${shown}`))
    this.client.destroy()
  }

  private async handshake(database: number): Promise<void> {
    await this.client.connect()
    // A Sentinel has no databases: the number is meant for its primary.
    if (database !== 0 && (await this.write<Hello>(HELLO)).mode !== "sentinel") await this.client.select(database)
    this.established = true
  }

  private write<A>(command: Command, abortSignal?: AbortSignal): Promise<A> {
    return this.client.sendCommand<A>(command, abortSignal && { abortSignal }).catch((error: unknown) => {
      throw error instanceof ErrorReply ? error : this.closed.reason ?? error
    })
  }

  private async watched<A>(reply: Promise<A>): Promise<A> {
    if (this.pending++ === 0) this.watch(2)
    try {
      const value = await reply
      this.replies++
      return value
    } catch (error) {
      // Any other error, such as that of a withdrawn command, does not come from the server.
      if (error instanceof ErrorReply) this.replies++
      throw error
    } finally {
      if (--this.pending === 0) clearTimeout(this.watchdog)
    }
  }

  /** The limit runs in halves, so that a blocked event loop uses up one half and the server is not blamed for it. */
  private watch(halvesLeft: number): void {
    if (halvesLeft === 0) return this.close(`no answer in ${this.timeout} ms`)
    if (this.closed.aborted) return
    const { replies } = this
    this.watchdog = setTimeout(() => this.watch(this.replies === replies ? halvesLeft - 1 : 2), this.timeout / 2)
  }
}
