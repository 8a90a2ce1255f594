import { type ChildProcess, fork } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { setTimeout } from "node:timers/promises"
import { compile } from "../harness/compile.ts"
import { type Contender, contenders, unprotected } from "./contenders.ts"
import type { Handler } from "./handlers.ts"
import type { Order } from "./server.ts"
import { Client, type Connections, type Flow, offer, PATIENCE, type Request, saturate } from "./traffic.ts"

export interface Setup {
  readonly handler: Handler
  readonly connections: Connections
}

const servers = new Map<string, ChildProcess>()

mkdirSync(".build", { recursive: true })
const out = mkdtempSync(".build/overload-")
process.on("exit", () => rmSync(out, { recursive: true }))
compile(out)

const serverOf = (library: string): ChildProcess => {
  if (!servers.has(library)) {
    const server = fork(`${out}/bench/overload/server.js`, { execArgv: [] })
    servers.set(library, server.on("exit", (code) => code === 0 || process.exit(1)))
  }
  return servers.get(library)!
}

export const stopServers = (): void => servers.forEach((server) => server.disconnect())

const withServer = async <A>(
  contender: Contender,
  { connections, handler }: Setup,
  millis: number,
  use: (client: Client) => Promise<A>
): Promise<A> => {
  const server = serverOf(contender.library)
  const ask = async (order: Order): Promise<number> => (server.send(order), await once(server, "message"))[0]
  const client = await Client.make(await ask({ contender: contenders.indexOf(contender), handler }), connections)
  await setTimeout(100)
  await ask({ endsAt: Date.now() + millis })
  const result = await use(client)
  client.close()
  await ask({ endsAt: 0 })
  await ask("stop")
  return result
}

const warm = new Set<Contender>()

/** A contender's first trial follows one that is thrown away, in which the code that refuses gets compiled. */
export const run = async (contender: Contender, setup: Setup, flows: ReadonlyArray<Flow>): Promise<Array<Request>> => {
  if (!warm.has(contender)) {
    warm.add(contender)
    await run(contender, { handler: "1 ms", connections: "open" }, [{ perSecond: 3000, until: 700 }])
  }
  const millis = Math.max(...flows.map(({ until }) => until)) + PATIENCE
  return withServer(contender, setup, millis, (client) => offer(client, flows))
}

const capacities = new Map<string, number>()

/** Requests in a second that the route serves with no protection and no overload. */
export const capacityOf = async (setup: Setup): Promise<number> => {
  const key = JSON.stringify(setup)
  if (!capacities.has(key)) {
    capacities.set(key, await withServer(unprotected, setup, 1600, (client) => saturate(client, 1500)))
  }
  return capacities.get(key)!
}

export const isServed = ({ answeredAt, due, status }: Request): boolean =>
  status === 200 && answeredAt - due <= PATIENCE

export const isRefused = ({ status }: Request): boolean => status === 503

/** Of the requests that were not refused. One with no answer counts as infinitely late. */
export const p99 = (requests: ReadonlyArray<Request>): number => {
  const times = requests.filter((request) => !isRefused(request)).map(({ answeredAt, due }) => answeredAt - due)
  return times.sort((a, b) => a - b)[Math.ceil(times.length * 0.99) - 1] ?? Infinity
}
