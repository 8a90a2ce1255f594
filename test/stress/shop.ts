import { Console, Context, Effect, Layer, Option, Random, Semaphore } from "effect"
import { openLoop } from "../../examples/shop/demo/load.ts"
import { Delivery, Operations } from "../../examples/shop/policies.ts"
import { allPermitsBack, isolated, openShop, type Shop } from "../shop/inProcess.ts"
import { EXPECTED_STATUSES, ExposedDelivery, makeStorm, MAX_GROWTH_BYTES } from "../shop/storm.ts"
import { heapUsed } from "../support.ts"
import { checkClaims } from "./claims.ts"

// A small shop with a slow database, so that its slots run out long before the machine's processors do.
const SHARED_SLOTS = 10
const QUERY_MILLIS = 250
const CAPACITY = SHARED_SLOTS * 1000 / QUERY_MILLIS

/** Three times what is open when the machine keeps up. Past it, the test would be of the kernel's accept queue. */
const MAX_OUTSTANDING = 200

const limits = Layer.merge(
  Operations.layerWith({
    bulkhead: { limit: SHARED_SLOTS + 4, queue: { size: 60, maxWait: "5 seconds" }, perKey: { limit: 5, queue: 12 } }
  }),
  ExposedDelivery
)

const heap = Effect.sync(heapUsed)

const megabytes = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MB`

/** How much the heap grows over the last two thirds of `seconds`. */
const growthOver = Effect.fnUntraced(function*(seconds: number) {
  const early = yield* Effect.delay(heap, seconds * 1000 / 3)
  return (yield* Effect.delay(heap, seconds * 2000 / 3)) - early
})

/** Successes a second, from the first request until the last answer. */
const throughput = Effect.fnUntraced(function*(shop: Shop, times: number, seconds: number) {
  let succeeded = 0
  let end = 0
  yield* openLoop(
    { rate: CAPACITY * times, seconds },
    Effect.fnUntraced(function*(dueAt, sinceDue) {
      if ((yield* shop.get("/accounts/1")).status === 200) succeeded++
      end = Math.max(end, dueAt + (yield* sinceDue))
    })
  )
  return succeeded * 1000 / end
})

/**
 * The storm at ten times the capacity. The heap is read at rest after each of two waves, since the driver's own
 * requests in flight are in it too.
 */
const storm = Effect.fnUntraced(function*(shop: Shop, seconds: number) {
  const { counts, flood, regular, statuses } = yield* makeStorm(shop)
  let skipped = 0
  const outstanding = yield* Semaphore.make(MAX_OUTSTANDING)
  const bounded = Effect.map(outstanding.withPermitsIfAvailable(1)(flood), (sent) => Option.isNone(sent) && skipped++)
  const wave = (seconds: number) =>
    Effect.all(
      [openLoop({ rate: CAPACITY * 10, seconds }, () => bounded), openLoop({ rate: 4, seconds }, () => regular)],
      { concurrency: 2 }
    ).pipe(Effect.andThen(allPermitsBack), Effect.andThen(heap))
  const early = yield* wave(seconds / 3)
  const growth = (yield* wave(seconds * 2 / 3)) - early
  return { ...counts, skipped, statuses: [...statuses].sort((a, b) => a - b), growth }
})

/** Loads the shop on loopback for about `seconds`, prints what it measured, and fails if a claim is broken. */
export const stressShop = ({ seconds, seed }: { readonly seconds: number; readonly seed: number }) =>
  Effect.gen(function*() {
    const shop = yield* openShop(limits, QUERY_MILLIS)
    const stage = seconds / 5
    const atCapacity = yield* throughput(shop, 1, stage)
    const [atThree, growthAtThree] = yield* Effect.all([throughput(shop, 3, stage), growthOver(stage)], {
      concurrency: 2
    })
    const ten = yield* storm(shop, seconds - 2 * stage)
    const { admitted } = yield* Context.get(shop.context, Delivery).bulkhead.stats

    yield* Console.log([
      `Shop, seed ${seed}, with room for ${CAPACITY} requests a second`,
      `  at capacity: ${atCapacity.toFixed(1)} successes a second`,
      `  3 times: ${atThree.toFixed(1)} successes a second, heap grew ${megabytes(growthAtThree)}`,
      `  10 times: ${ten.flood} requests, ${ten.hungUp} hung up unread, ${ten.faults} faults in ${admitted} delivery calls`,
      `    statuses ${ten.statuses.join(", ")}; ${ten.skipped} requests were not sent because the machine fell behind`,
      `    the regular tenant got ${ten.regularOk} of ${ten.regular}, heap grew ${megabytes(ten.growth)}`,
      "  every permit came back"
    ].join("\n"))

    yield* checkClaims(`the shop with seed ${seed}`, {
      "three times the capacity keeps 90% of the throughput": atThree >= 0.9 * atCapacity,
      "memory stays flat": Math.max(growthAtThree, ten.growth) <= MAX_GROWTH_BYTES,
      "healthy routes stay up": ten.regularOk >= ten.regular * 0.99,
      "every patient client gets 200, 502, 503 or 504": ten.statuses.every((one) => EXPECTED_STATUSES.includes(one)),
      "the provider's faults reach the shop": ten.faults > 0
    })
  }).pipe(isolated, Random.withSeed(seed))
