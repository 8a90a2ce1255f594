// npm run example:fleet
// Five processes call one provider, first with a limit of 8 each and then with a limit of 8 between them.
import { Console, Effect } from "effect"
import { startProvider } from "./provider.ts"
import { hasRedis, HOW_TO_INSTALL, redisServer } from "./redisServer.ts"
import { startReplica } from "./replicas.ts"

const PROCESSES = 5
const LIMIT = 8

const measure = Effect.fnUntraced(function*(label: string, redisUrl?: string) {
  const provider = yield* startProvider(200)
  const replica = startReplica({ providerUrl: provider.url, redisUrl, limit: LIMIT, callers: 2 * LIMIT })
  const replicas = yield* Effect.replicateEffect(replica, PROCESSES, { concurrency: "unbounded" })
  const served = Effect.forEach(replicas, ({ progress }) => Effect.map(progress, ({ outcomes }) => outcomes.ok ?? 0))
  const before = yield* served
  yield* Effect.sleep("3 seconds")
  const calls = (yield* served).map((count, index) => count - before[index])
  yield* Console.log(`${label.padEnd(14)}${String(provider.counts.peak).padStart(16)}   ${calls.join(", ")}`)
}, Effect.scoped)

const program = Effect.gen(function*() {
  yield* Console.log(`${PROCESSES} processes, limit ${LIMIT}, one provider that takes 200 ms a call\n`)
  yield* Console.log(`${"".padEnd(14)} provider's peak   calls by each process in 3 s`)
  yield* measure("Bulkhead")
  yield* measure("FleetBulkhead", (yield* redisServer).url)
})

if (hasRedis) {
  // An exit, unlike death by the signal, lets redisServer.ts stop its server.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1))
  await Effect.runPromise(Effect.scoped(program))
} else {
  console.error(HOW_TO_INSTALL)
  process.exitCode = 1
}
