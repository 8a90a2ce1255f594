// A user's library, which exports values and leaves their types to the compiler. `install.ts` builds its declarations
// against the packed package, where a type that no public module exports is an error.
import { Effect, Schema, Stream } from "effect"
import {
  CircuitBreaker,
  ConfigFile,
  Dependency,
  Execution,
  Fallback,
  Guard,
  Hedge,
  Limit,
  Policy,
  RateLimit,
  Rejection,
  Retry,
  Status,
  Timeout
} from "effect-bulkhead"
import * as Bulkhead from "effect-bulkhead/Bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { ServerPolicy, StatusRoute } from "effect-bulkhead/http"
import * as ClientPolicy from "effect-bulkhead/http/ClientPolicy"
import { RedisConnection } from "effect-bulkhead/redis"
import { Arrivals, Chaos, Check, FakeDependency, Latency, Simulation } from "effect-bulkhead/testing"
import { Jobs, WorkerPool } from "effect-bulkhead/workers"
import { Rpc, RpcGroup } from "effect/rpc"

/** Makes the compiler write out each member's type, where it could otherwise give the name of the whole. */
const spread = <A extends object>(value: A): { [K in keyof A]: A[K] } => ({ ...value })

const opened = <A extends object, E, R>(effect: Effect.Effect<A, E, R>) => Effect.map(effect, spread)

export const Curfew = Guard.define("curfew", {
  options: { on: Guard.flag({ default: false }), every: Guard.duration({ default: "1 second" }) },
  reasons: { Curfew: "takes only urgent calls" },
  make: ({ on }) => ({ decide: (call) => on && call.priority !== "high" ? Guard.refuse("Curfew") : Guard.admit() })
})
export const decisions = [Guard.admit(), Guard.wait(1), spread(Guard.refuse("No"))] as const
export const decider = (decider: Guard.Decider<"No">) => spread(decider)
export const ticket = (ticket: Guard.Ticket) => spread(ticket)

export class Db extends Dependency.Service<Db>()("db", {
  timeout: 1,
  fleet: FleetBulkhead.make({ name: "db", limit: 1 }),
  rateLimit: { limit: 1, window: 1 },
  bulkhead: { limit: Limit.adaptive({ min: 1, max: 2 }), partitions: { reports: { max: 1 } } },
  guards: [Curfew({ on: true })],
  breaker: {},
  hedge: { delay: 1 },
  retry: { times: 1 },
  classify: (error) => error === "no" ? "answer" : undefined
}) {}

export const { drain, layer, layerConfig, layerWith, protect, protectAll, refused, stream, with: with_ } = Db
export const service = Db.useSync(spread)
export const call = Db.protect(Effect.void)
export const rows = Stream.make(1).pipe(Db.with({ key: "a", timeout: 1 }).stream)
export const client = Db.protectAll({ users: { list: () => Effect.succeed([1]), watch: Stream.make(1) } })
export const fallback = Fallback.when(Db.refused, (error) => Effect.succeed(error.reason))
export const pipeline = Policy.pipeline(Db.protect, fallback, Execution.with({ key: "a" }))
export const layers = [Dependency.layerConfig(Db), ConfigFile.layer("a.yaml"), RateLimit.layerMemory] as const

export const policies = Effect.all({
  bulkhead: opened(Bulkhead.make({ name: "a", limit: 1 })),
  breaker: opened(CircuitBreaker.make({ name: "a" })),
  guard: opened(Curfew.make({ name: "a" })),
  hedge: opened(Hedge.make({ delay: 1 })),
  lastGood: Fallback.lastGood<number>({ maxEntries: 1, maxAge: 1 }),
  rateLimit: opened(RateLimit.make({ name: "a", limit: 1, window: 1 })),
  retry: opened(Retry.make({ idempotent: true })),
  timeout: opened(Timeout.make(1))
})
export const stats = Db.use(({ breaker, bulkhead, curfew, fleet, hedge, rateLimit, retry, timeout }) =>
  Effect.all([
    opened(breaker.stats),
    opened(bulkhead.stats),
    opened(curfew.stats),
    opened(fleet.stats),
    opened(hedge.stats),
    opened(rateLimit.stats),
    opened(retry.stats),
    opened(timeout.stats)
  ])
)
export const settings = (hedge: Hedge.Settings, retry: Retry.Options) => [spread(hedge), spread(retry)] as const
export const execution = opened(Execution.current)
export const status = opened(Status.snapshot)
export const events = Stream.map(Status.events, spread)

export const Errors = Schema.Union([
  Bulkhead.BulkheadError,
  CircuitBreaker.CircuitBreakerError,
  FleetBulkhead.LeaseLostError,
  Guard.GuardError,
  RateLimit.RateLimitError,
  WorkerPool.WorkerPoolError
])
export const decode = Schema.decodeUnknownSync(Errors)
export const closed = new Bulkhead.BulkheadError({ compartment: "a", reason: { _tag: "Closed" } })
export const narrow = (error: unknown) =>
  Rejection.isRejection(error) ? error.reason : Timeout.isExpired(error) ? error.call : undefined

export const protectClient = ClientPolicy.protect(Db)
export const protectRoute = ServerPolicy.protect(Db)
export const routes = [ServerPolicy.layer(Db), StatusRoute.layer()] as const
export const stores = [FleetStore.layerRedis, Jobs.layerRedis(), RedisConnection.layer({ url: "redis://a" })] as const

const Tasks = RpcGroup.make(Rpc.make("Count", { success: Schema.Int }))
export const count = Effect.flatMap(
  WorkerPool.make(Tasks, { name: "a", entry: "a.js", size: 1 }),
  (pool) => Effect.all([pool.run("Count", undefined), opened(pool.stats)])
)
export const jobs = Db.use(({ bulkhead }) =>
  opened(Jobs.make({ name: "a", schema: Schema.Int, bulkhead, run: () => Effect.void }))
)

export const fake = opened(FakeDependency.make({ latency: Latency.constant(1) }))
export const chaos = opened(Chaos.make())
export const simulation = Simulation.run({
  duration: 1,
  workloads: { reads: { arrivals: Arrivals.steady(1), run: Effect.void } }
}).pipe(Effect.tap(Check.noLeaks), opened)
