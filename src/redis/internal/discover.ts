import { type Connection, HELLO, type Hello } from "./Connection.ts"
import { type Address, format } from "./settings.ts"
import { SLOTS } from "./slots.ts"

/** Which primary has which keys. One server, or the primary of a Sentinel, has every slot. */
export interface Layout {
  readonly mode: Hello["mode"]
  readonly ranges: ReadonlyArray<{ readonly from: number; readonly to: number; readonly primary: Address }>
  /** Who can be asked for the next layout, starting with the one that gave this. */
  readonly sources: ReadonlyArray<Address>
  /** Under Sentinel. */
  readonly primaryName?: string
}

const whole = (primary: Address): Layout["ranges"] => [{ from: 0, to: SLOTS - 1, primary }]

const problem = ({ address }: Connection, text: string) => new Error(`Redis at ${format(address)}: ${text}`)

type Node = readonly [host: string | null, port: number]

const askCluster = async (node: Connection): Promise<Layout> => {
  const slots = await node.send<Array<[number, number, Node, ...Array<Node>]>>(["CLUSTER", "SLOTS"])
  if (slots.length === 0) throw problem(node, "its Cluster has no slots assigned")
  // A node that does not know its own address gives none.
  const addressOf = ([host, port]: Node): Address => ({ host: host || node.address.host, port })
  return {
    mode: "cluster",
    ranges: slots.sort(([a], [b]) => a - b).map(([from, to, primary]) => ({ from, to, primary: addressOf(primary) })),
    sources: [node.address, ...slots.flatMap(([, , ...nodes]) => nodes.map(addressOf))]
  }
}

const onlyPrimaryOf = async (sentinel: Connection): Promise<string> => {
  const names = (await sentinel.send<Array<{ name: string }>>(["SENTINEL", "MASTERS"])).map(({ name }) => name)
  if (names.length === 1) return names[0]
  throw problem(sentinel, `this Sentinel watches ${JSON.stringify(names.sort())}: choose one with sentinel.name`)
}

const askSentinel = async (sentinel: Connection, name: string): Promise<Layout> => {
  const primary = await sentinel.send<[string, string] | null>(["SENTINEL", "GET-MASTER-ADDR-BY-NAME", name])
  if (primary === null) throw problem(sentinel, `this Sentinel watches no primary named ${JSON.stringify(name)}`)
  const others = await sentinel.send<Array<{ ip: string; port: string }>>(["SENTINEL", "SENTINELS", name])
  return {
    mode: "sentinel",
    ranges: whole({ host: primary[0], port: Number(primary[1]) }),
    sources: [sentinel.address, ...others.map(({ ip, port }) => ({ host: ip, port: Number(port) }))],
    primaryName: name
  }
}

/** Replicas of replicas are followed this far, which also ends a ring of them. */
const MAX_HOPS = 3

/** Asks any server for the layout. A replica is closed, since its name may lead to the primary next time. */
export const discover = async (
  server: Connection,
  primaryName: string | undefined,
  connect: (address: Address) => Connection,
  hops = 0
): Promise<Layout> => {
  const { mode, role } = await server.send<Hello>(HELLO)
  if (mode === "cluster") return askCluster(server)
  if (mode === "sentinel") return askSentinel(server, primaryName ?? await onlyPrimaryOf(server))
  if (role !== "replica") return { mode: "standalone", ranges: whole(server.address), sources: [server.address] }
  const [, host, port] = await server.send<[string, unknown?, unknown?]>(["ROLE"]).catch(() => [])
  server.close("it is a replica, and did not lead to a primary")
  if (typeof host !== "string" || hops === MAX_HOPS) throw server.closed.reason
  return discover(connect({ host, port: Number(port) }), primaryName, connect, hops + 1)
}

/** How long one source has to itself before the next is asked as well. */
const HEAD_START = 250

/** The first answer, trying `sources` in order. If all fail, so does this, with the error of the first. */
export const firstAnswer = <A>(sources: ReadonlyArray<Address>, ask: (source: Address) => Promise<A>): Promise<A> =>
  new Promise((resolve, reject) => {
    const errors: Array<unknown> = []
    let asked = 0
    let failed = 0
    let timer: NodeJS.Timeout | undefined
    const askNext = (): void => {
      clearTimeout(timer)
      if (asked === sources.length) return
      const index = asked++
      timer = setTimeout(askNext, HEAD_START)
      ask(sources[index]).then((answer) => {
        asked = sources.length
        clearTimeout(timer)
        resolve(answer)
      }, (error) => {
        errors[index] = error
        if (++failed === sources.length) reject(errors[0])
        askNext()
      })
    }
    askNext()
  })
