// Real redis-server processes on loopback, in each shape that users run. They end when the Scope closes, and nothing
// here reads Effect's Clock, so it all works under TestClock too.
import { Effect, type Scope } from "effect"
import { setTimeout as sleep } from "node:timers/promises"
import { createClient } from "redis"
import { freePort, type RedisServer, redisServer, redisServerWith } from "../../examples/fleet/redisServer.ts"

export interface Deployment {
  /** The one address that a user would be given. */
  readonly url: string
  /** Those that hold data, first primaries and then replicas, as they started. */
  readonly servers: ReadonlyArray<RedisServer>
}

export interface Replicated extends Deployment {
  /** Ends when the replicas have taken over. The old primaries keep running, and their connections stay open. */
  readonly failover: Effect.Effect<void>
}

type Started<A> = Effect.Effect<A, never, Scope.Scope>

/** Runs one command on one server, on a connection of its own. */
export const command = <A = unknown>(server: { readonly url: string }, ...args: Array<string>): Effect.Effect<A> =>
  Effect.promise(async () => {
    const client = createClient({ url: server.url, socket: { reconnectStrategy: false }, disableClientInfo: true })
    await client.on("error", () => {}).connect()
    return client.sendCommand<A>(args).finally(() => client.destroy())
  })

/** Repeats a command until its answer, as JSON, matches. */
export const untilAnswer = (
  server: { readonly url: string },
  pattern: RegExp,
  ...args: Array<string>
): Effect.Effect<void> =>
  Effect.gen(function*() {
    while (!pattern.test(JSON.stringify(yield* command(server, ...args)))) yield* Effect.promise(() => sleep(20))
  })

const REPLICATION = ["repl-diskless-sync-delay 0", "repl-diskless-load swapdb"]

const inSync = (primary: RedisServer, replica: RedisServer) =>
  Effect.andThen(
    untilAnswer(replica, /master_link_status:up/, "INFO", "replication"),
    untilAnswer(primary, /state=online/, "INFO", "replication")
  )

export const redisSingle: Started<Deployment> = Effect.map(redisServer, (server) => ({
  url: server.url,
  servers: [server]
}))

/** A primary, whose address is the `url`, and its replica. `failover` is Redis's FAILOVER command. */
export const redisReplicated: Started<Replicated> = Effect.gen(function*() {
  const primary = yield* redisServerWith({ config: () => REPLICATION })
  const replica = yield* redisServerWith({ config: () => [...REPLICATION, `replicaof 127.0.0.1 ${primary.port}`] })
  yield* inSync(primary, replica)
  const failover = Effect.andThen(
    command(primary, "FAILOVER"),
    untilAnswer(primary, /role:slave.*master_failover_state:no-failover/, "INFO", "replication")
  )
  return { url: primary.url, servers: [primary, replica], failover }
})

/** A primary named "main", its replica and one Sentinel, which also fails over unasked if the primary stops. */
export const redisSentinel: Started<Replicated & { readonly sentinel: RedisServer }> = Effect.gen(function*() {
  const { servers } = yield* redisReplicated
  const [primary, replica] = servers
  const sentinel = yield* redisServerWith({
    sentinel: true,
    config: () => [
      `sentinel monitor main 127.0.0.1 ${primary.port} 1`,
      "sentinel down-after-milliseconds main 2000",
      "sentinel failover-timeout main 5000",
      `sentinel known-replica main 127.0.0.1 ${replica.port}`
    ]
  })
  yield* untilAnswer(sentinel, /"flags":"slave".*"master-link-status":"ok"/, "SENTINEL", "REPLICAS", "main")
  const failover = Effect.andThen(
    command(sentinel, "SENTINEL", "FAILOVER", "main"),
    untilAnswer(sentinel, new RegExp(`"${replica.port}"`), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
  )
  return { url: sentinel.url, servers, sentinel, failover }
})

const clusterNode = Effect.gen(function*() {
  let busPort = 0
  const config = async () => [
    ...REPLICATION,
    "cluster-enabled yes",
    `cluster-port ${busPort = await freePort()}`,
    "cluster-require-full-coverage no",
    "cluster-node-timeout 3000"
  ]
  return { ...yield* redisServerWith({ config }), busPort }
})

/** A Cluster that takes two seconds to start, since Redis waits that long. With `replicas`, each shard has one. */
export const redisClusterOf = (shards: number, { replicas = false } = {}): Started<Replicated> =>
  Effect.gen(function*() {
    const servers = yield* Effect.replicateEffect(clusterNode, replicas ? shards * 2 : shards, {
      concurrency: "unbounded"
    })
    for (const [index, server] of servers.entries()) {
      const edge = (shard: number) => Math.floor(16_384 * shard / shards)
      yield* command(server, "CLUSTER", "SET-CONFIG-EPOCH", `${index + 1}`)
      if (index < shards) yield* command(server, "CLUSTER", "ADDSLOTSRANGE", `${edge(index)}`, `${edge(index + 1) - 1}`)
      for (const { busPort, port } of servers.slice(0, index)) {
        yield* command(server, "CLUSTER", "MEET", "127.0.0.1", `${port}`, `${busPort}`)
      }
    }
    const pairs = servers.slice(shards).map((replica, index) => [servers[index], replica] as const)
    for (const [primary, replica] of pairs) {
      const id = yield* command<string>(primary, "CLUSTER", "MYID")
      yield* untilAnswer(replica, new RegExp(id), "CLUSTER", "NODES")
      yield* command(replica, "CLUSTER", "REPLICATE", id)
    }
    for (const [primary, replica] of pairs) yield* inSync(primary, replica)
    for (const server of servers) yield* untilAnswer(server, /state:ok.*slots_ok:16384/, "CLUSTER", "INFO")
    const failover = Effect.forEach(
      pairs,
      ([primary, replica]) =>
        Effect.andThen(command(replica, "CLUSTER", "FAILOVER", "TAKEOVER"), untilAnswer(primary, /^\["slave"/, "ROLE")),
      {
        discard: true
      }
    )
    return { url: servers[0].url, servers, failover }
  })

export const redisCluster: Started<Deployment> = redisClusterOf(3)

/** For `describe.each` or a loop: what has to work everywhere. */
export const topologies: ReadonlyArray<readonly [name: string, start: Started<Deployment>]> = [
  ["one server", redisSingle],
  ["Sentinel", redisSentinel],
  ["a Cluster of three", redisCluster]
]
