// One process of the fleet. It calls the provider as often as its bulkhead allows, until its parent goes.
import { Effect, Layer, Logger } from "effect"
import { Bulkhead, type Policy, Work } from "effect-bulkhead"
import { FleetBulkhead, FleetStore } from "effect-bulkhead/fleet"
import { RedisConnection } from "effect-bulkhead/redis"
import type { Progress, Settings } from "./replicas.ts"

const { callers, lease, limit, providerUrl, redisUrl }: Settings = JSON.parse(process.argv[2])
const options = { name: "provider", limit, queue: { size: callers, maxWait: "2 seconds" } } as const

const outcomes: Record<string, number> = {}
const ended = Array.from({ length: callers }, () => 0)

const request = Work.tryPromise((signal) => fetch(providerUrl, { signal }).then((response) => response.text()))

const keepCalling = (bulkhead: Policy.Policy<FleetBulkhead.Errors<"provider">>, caller: number) =>
  Effect.forever(Effect.gen(function*() {
    const outcome = yield* Effect.match(bulkhead(request), {
      onSuccess: () => "ok",
      onFailure: (error) => error._tag === "BulkheadError" ? error.reason._tag : error._tag
    })
    ended[caller]++
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1
    if (outcome !== "ok") yield* Effect.sleep("50 millis")
  }))

const progress = (): Progress => ({ outcomes, ended })

const run = (bulkhead: Policy.Policy<FleetBulkhead.Errors<"provider">>) => {
  process.on("message", () => process.send!(progress()))
  process.send!(progress())
  return Effect.all(Array.from({ length: callers }, (_, caller) => keepCalling(bulkhead, caller)), {
    concurrency: "unbounded"
  })
}

// The example has just started this Redis, so there are no earlier leases to wait out.
const Store = FleetStore.layerRedisWith({ recoverAfterStart: false })

const program = redisUrl === undefined
  ? Effect.scoped(Effect.flatMap(Bulkhead.make(options), run))
  : Effect.scoped(Effect.flatMap(FleetBulkhead.make({ ...options, lease }), run)).pipe(
    Effect.provide(Store.pipe(Layer.provide(RedisConnection.layer({ url: redisUrl }))))
  )

process.on("disconnect", () => process.exit())
await Effect.runPromise(Effect.provide(program, Logger.layer([])))
