// The two uses that need a connection to themselves: a reservation and a subscription.
import { setTimeout as sleep } from "node:timers/promises"
import { type Command, Connection } from "./Connection.ts"
import { keyOf } from "./slots.ts"
import { sameAddress, type Topology } from "./Topology.ts"

/** Connects at its first command. Outside a transaction, it moves when a key belongs to another primary. */
export class Reserved {
  private readonly topology: Topology
  private connection: Connection | undefined = undefined
  private inTransaction = false
  private closed = false

  constructor(topology: Topology) {
    this.topology = topology
  }

  async send(command: Command, signal: AbortSignal): Promise<unknown> {
    const key = keyOf(command)
    const primary = await this.topology.primaryOf(key)
    if (this.closed) throw new Error("The reserved Redis connection is closed")
    const mayMove = key !== undefined && !this.inTransaction
    if (this.connection === undefined || (mayMove && !sameAddress(primary, this.connection.address))) {
      this.connection?.close("a later command needed another primary")
      this.connection = new Connection(primary, this.topology.settings)
    }
    if (/^(MULTI|WATCH)$/i.test(command[0])) this.inTransaction = true
    if (/^(EXEC|DISCARD|UNWATCH)$/i.test(command[0])) this.inTransaction = false
    return this.connection.sendBlocking(command, signal).catch((error: unknown) => {
      this.topology.invalidate()
      throw error
    })
  }

  close(): void {
    this.closed = true
    this.connection?.close("the reserved connection is closed")
  }
}

/** How often a subscriber checks that its server answers and is still a primary, or tries to reach one. */
const CHECK_EVERY = 1000

/**
 * Stays subscribed until `signal` aborts. Messages published while it reconnects are lost. It resolves when its first
 * try has ended, well or badly.
 */
export const subscribe = (
  topology: Topology,
  channel: string,
  listener: (message: string, channel: string) => void,
  signal: AbortSignal
): Promise<void> =>
  new Promise((tried) => {
    let connection: Connection | undefined
    signal.addEventListener("abort", () => connection?.close("the subscription has ended"))
    const check = async (): Promise<void> => {
      // A Cluster gives every message to every node.
      const primary = await topology.primaryOf(channel)
      signal.throwIfAborted()
      if (connection?.closed.aborted === false && sameAddress(primary, connection.address)) {
        return connection.send(["PING"])
      }
      connection?.close("it is no longer a primary")
      connection = new Connection(primary, topology.settings)
      await connection.subscribe(channel, listener)
    }
    const keepSubscribed = async (): Promise<never> => {
      while (true) {
        await check().catch(() => {
          connection?.close("the subscription failed")
          topology.invalidate()
        })
        tried()
        await sleep(CHECK_EVERY, undefined, { signal })
      }
    }
    // Only the signal ends it.
    keepSubscribed().catch(() => {})
  })
