import { ErrorReply } from "redis"
import type { Command } from "./Connection.ts"
import type { Address } from "./settings.ts"
import { keyOf } from "./slots.ts"
import type { Topology } from "./Topology.ts"

/** Enough for a failover during a slot's migration. */
const MAX_REDIRECTS = 4

const REDIRECT = /^(MOVED|ASK) \d+ (.*):(\d+)$/

/** Inside a script, Redis 6 puts other words before the code. */
const ON_REPLICA = /(^|-)(READONLY|MASTERDOWN) /

/** Sends a command to the primary of its key. It is sent again only when a server says that it did not run it. */
const sendToPrimary = async <A>(topology: Topology, command: Command, signal: AbortSignal): Promise<A> => {
  const key = keyOf(command)
  let address: Address = await topology.primaryOf(key)
  let asking = false
  for (let redirects = 0;; redirects++) {
    const connection = topology.connectionTo(address)
    try {
      if (!asking) return await connection.send<A>(command, signal)
      // ASKING holds for the next command only, so the two are written together and neither can be withdrawn.
      await connection.ready
      signal.throwIfAborted()
      return (await Promise.all([connection.send(["ASKING"]), connection.send<A>(command)]))[1]
    } catch (error) {
      if (error instanceof ErrorReply ? error.message.startsWith("CLUSTERDOWN") : connection.closed.aborted) {
        topology.invalidate()
      }
      if (!(error instanceof ErrorReply) || redirects === MAX_REDIRECTS) throw error
      const [, redirect, host, port] = REDIRECT.exec(error.message) ?? []
      if (redirect === undefined && !ON_REPLICA.test(error.message)) throw error
      asking = redirect === "ASK"
      if (!asking) topology.invalidate()
      address = redirect ? { host: host || address.host, port: Number(port) } : await topology.primaryOf(key)
    }
  }
}

type Page = readonly [cursor: string, keys: ReadonlyArray<string>]

/** Scans one primary after another. The cursor that the caller sees is `cursor-index`, and 0 at both ends. */
const scan = async (topology: Topology, [name, position, ...rest]: Command, signal: AbortSignal): Promise<Page> => {
  const primaries = await topology.primaries()
  const [cursor, index = "0"] = position.split("-")
  const primary = primaries.at(Number(index))
  if (primary === undefined) return ["0", []]
  const [next, keys] = await topology.connectionTo(primary).send<Page>([name, cursor, ...rest], signal)
  const nextIndex = Number(index) + (next === "0" ? 1 : 0)
  return [nextIndex === primaries.length ? "0" : `${next}-${nextIndex}`, keys]
}

const keys = async (topology: Topology, command: Command, signal: AbortSignal): Promise<Array<string>> => {
  const ask = (primary: Address) => topology.connectionTo(primary).send<Array<string>>(command, signal)
  return (await Promise.all((await topology.primaries()).map(ask))).flat()
}

/** Runs a command on the shared connections. On a Cluster, `SCAN` and `KEYS` cover every primary. */
export const route = async (topology: Topology, command: Command, signal: AbortSignal): Promise<unknown> => {
  const name = command[0].toUpperCase()
  const everywhere = name === "SCAN" ? scan : name === "KEYS" ? keys : undefined
  const run = everywhere !== undefined && (await topology.layout()).mode === "cluster" ? everywhere : sendToPrimary
  return run(topology, command, signal)
}
