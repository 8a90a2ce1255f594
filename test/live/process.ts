// One process of a fleet. It tells its parent each change that it sees, and does as it is told.
import { Effect, Layer, Logger } from "effect"
import { Control, Dependency } from "effect-bulkhead"
import { FleetBulkhead, FleetControl, FleetStore } from "effect-bulkhead/fleet"
import { RedisConnection } from "effect-bulkhead/redis"

export interface View {
  readonly breaker: string
  readonly limit: number
}

export type Order = Parameters<typeof Control.set>

class Delivery extends Dependency.Service<Delivery>()("delivery", {
  breaker: {},
  fleet: FleetBulkhead.make({ name: "delivery", limit: 4, lease: "1 hour" })
}) {}

const program = Effect.gen(function*() {
  const { breaker, fleet } = yield* Delivery
  const run = Effect.runPromiseWith(yield* Effect.context<never>())
  process.on("message", (order: Order) => void run(Control.set(...order)))
  process.on("disconnect", () => process.exit())
  for (let last = "";; yield* Effect.sleep(10)) {
    const view = JSON.stringify({ breaker: yield* breaker.state, limit: (yield* fleet.stats).limit } satisfies View)
    if (view !== last) process.send!(JSON.parse(last = view))
  }
})

Effect.runFork(Effect.provide(
  program,
  Delivery.layer.pipe(
    Layer.provide(FleetControl.layer),
    Layer.provide(FleetStore.layerRedisWith({ recoverAfterStart: false })),
    Layer.provide([RedisConnection.layer({ url: process.argv[2] })]),
    Layer.provide(Logger.layer([]))
  )
))
