// `npm run stress` makes the same claims of a long run at a fixed rate, on the real clock.
import { assert, it } from "@effect/vitest"
import { Context, Effect, Layer, Random } from "effect"
import { Arrivals, Check, Simulation } from "effect-bulkhead/testing"
import { Database } from "../../examples/shop/Database.ts"
import { Operations } from "../../examples/shop/policies.ts"
import { account } from "../../examples/shop/shop.ts"
import { heapUsed } from "../support.ts"
import { allPermitsBack, isolated, openShop } from "./inProcess.ts"
import { EXPECTED_STATUSES, ExposedDelivery, makeStorm, MAX_GROWTH_BYTES } from "./storm.ts"

it.effect("at three times its capacity, the shop keeps 90% of its throughput", () =>
  Effect.gen(function*() {
    const { limit, partitions } = Operations.options.bulkhead
    const queryMillis = 250
    const capacity = (limit - partitions.checkout.reserved) * 1000 / queryMillis
    const result = yield* Simulation.run({
      duration: "20 seconds",
      layer: Layer.merge(Operations.layer, Database.layerDemo(queryMillis)),
      workloads: { accounts: { arrivals: Arrivals.poisson(3 * capacity), run: Operations.protect(account("1")) } }
    })
    const { rejected, throughput } = result.between("1 second").workloads.accounts
    assert.isAbove(rejected, 0)
    assert.isAtLeast(throughput, 0.9 * capacity)
    yield* Check.noLeaks(result)
  }))

it.live("beside a flood, clients that hang up and a faulty provider, a tenant is served and nothing leaks", () =>
  Effect.gen(function*() {
    // No wait runs out, so only counts decide who is refused. The flood can take 36 of the queue's 60 places.
    const queue = { size: 60, maxWait: "Infinity" } as const
    const operations = Operations.layerWith({ bulkhead: { limit: 14, queue, perKey: { limit: 5, queue: 12 } } })
    const shop = yield* openShop(Layer.merge(operations, ExposedDelivery), 10)
    const { counts, flood, regular, statuses } = yield* makeStorm(shop)

    /** 100 flooding clients and a regular one, each sending again once answered. Gives the heap at rest afterwards. */
    const wave = Effect.fnUntraced(function*(requests: number) {
      const before = { ...counts }
      const until = () =>
        counts.flood >= before.flood + requests && counts.faults >= before.faults + 5 &&
        counts.regular >= before.regular + 5
      const clients = [regular, ...Array<typeof flood>(100).fill(Effect.delay(flood, 50))]
      yield* Effect.forEach(clients, (send) => Effect.repeat(send, { until }), { concurrency: "unbounded" })
      yield* allPermitsBack
      return heapUsed()
    })
    const warm = yield* wave(500)
    assert.isBelow((yield* wave(1200)) - warm, MAX_GROWTH_BYTES)

    assert.isAbove(counts.hungUp, 0)
    assert.isAbove((yield* Context.get(shop.context, Operations).bulkhead.stats).rejected, 0)
    assert.strictEqual(counts.regularOk, counts.regular)
    assert.includeMembers(EXPECTED_STATUSES, [...statuses])
  }).pipe(isolated, Random.withSeed(1)))
