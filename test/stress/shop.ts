import { Console, Context, Data, Effect, Layer, Metric, Option, Random, References, Schedule, Semaphore } from "effect"
import { Status } from "effect-bulkhead"
import { HttpClientRequest } from "effect/http"
import type { ServerResponse } from "node:http"
import { connect } from "node:net"
import { Database } from "../../examples/shop/Database.ts"
import { open, openLoop } from "../../examples/shop/demo/load.ts"
import { startProvider } from "../../examples/shop/demo/provider.ts"
import { Delivery, Operations } from "../../examples/shop/policies.ts"
import { providerAt } from "../../examples/shop/providerClient.ts"
import { StoreRoutes } from "../../examples/shop/routes.ts"
import { Client, serve } from "../../examples/shop/server.ts"
import { heapUsed } from "../support.ts"

// A small shop with a slow database, so that its slots run out long before the machine's processors do.
const SHARED_SLOTS = 10
const QUERY_MILLIS = 250
const CAPACITY = SHARED_SLOTS * 1000 / QUERY_MILLIS

/** Above what the requests in flight and the compiler's own work add between two readings. */
const MAX_GROWTH_MB = 6

/** Three times what is open when the machine keeps up. Past it, the test would be of the kernel's accept queue. */
const MAX_OUTSTANDING = 200

const limits = Layer.merge(
  Operations.layerWith({
    bulkhead: { limit: SHARED_SLOTS + 4, queue: { size: 60, maxWait: "5 seconds" }, perKey: { limit: 5, queue: 12 } }
  }),
  // A breaker that stayed open would spare the shop from the provider's faults.
  Delivery.layerWith({ breaker: { openFor: "200 millis" } })
)

class BrokenClaims extends Data.TaggedError("BrokenClaims")<{ readonly message: string }> {}

const liveMegabytes = Effect.sync(() => heapUsed() / 2 ** 20)

/** How much the heap grows over the last two thirds of `seconds`. */
const growthOver = Effect.fnUntraced(function*(seconds: number) {
  const early = yield* Effect.delay(liveMegabytes, seconds * 1000 / 3)
  return (yield* Effect.delay(liveMegabytes, seconds * 2000 / 3)) - early
})

const faults: ReadonlyArray<(response: ServerResponse) => unknown> = [
  (response) => response.socket?.resetAndDestroy(),
  () => "hangs",
  (response) => {
    const drip = setInterval(() => response.write(" "), 20)
    response.on("close", () => clearInterval(drip))
  }
]

/** Sends a request, reads none of the answer, and hangs up after `millis`. */
const hangUp = (url: string, path: string, tenant: string, millis: number) =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {}).pause()
      socket.write(`GET ${path} HTTP/1.1\r\nhost: shop\r\nx-tenant: ${tenant}\r\n\r\n`)
      return socket
    }),
    () => Effect.sleep(millis),
    (socket) => Effect.sync(() => socket.destroy())
  )

const startShop = Effect.gen(function*() {
  const provider = yield* startProvider(20)
  const shop = yield* open(
    serve(StoreRoutes, 0).pipe(
      Layer.provide([providerAt(provider.url), Database.layerDemo(QUERY_MILLIS)]),
      Layer.provideMerge(limits),
      Layer.provide(Client)
    )
  )
  const get = (path: string, tenant?: string) =>
    shop.send(HttpClientRequest.get(shop.url + path, { headers: { "x-tenant": tenant } }))
  return { ...shop, get, provider }
})

type Shop = Effect.Success<typeof startShop>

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

const permitsHeld = Effect.map(
  Status.snapshot,
  ({ compartments }) =>
    compartments.reduce((sum, { bulkhead }) => sum + (bulkhead?.active ?? 0) + (bulkhead?.queued ?? 0), 0)
)

const settled = Effect.repeat(permitsHeld, {
  until: (held) => held === 0,
  schedule: Schedule.upTo(Schedule.spaced(50), { duration: "10 seconds" })
})

/**
 * Three tenants offer ten times the capacity, badly, while a fourth shops as usual and the provider misbehaves. The
 * heap is read at rest after each of two waves, since the driver's own requests in flight are in it too.
 */
const storm = Effect.fnUntraced(function*(shop: Shop, seconds: number) {
  const counts = { flood: 0, skipped: 0, hungUp: 0, faults: 0, regular: 0, regularOk: 0 }
  const statuses = new Set<number>()
  const random = yield* Random.Random
  const pick = <A>(choices: ReadonlyArray<A>) => choices[Math.floor(random.nextDoubleUnsafe() * choices.length)]
  shop.provider.onRequest = (response) => {
    const fault = pick([...faults, undefined])
    if (fault !== undefined) counts.faults++
    fault?.(response)
    return fault !== undefined
  }
  const badly = Effect.suspend(() => {
    counts.flood++
    const tenant = pick(["a", "b", "c"])
    const path = pick(["/products/p1", "/estimates/p1", "/accounts/1"])
    const roll = random.nextDoubleUnsafe()
    if (roll >= 0.2) return Effect.map(shop.get(path, tenant), ({ status }) => void statuses.add(status))
    counts.hungUp++
    return roll < 0.02
      ? hangUp(shop.url, "/catalog.csv", tenant, 1500)
      : hangUp(shop.url, path, tenant, pick([0, 20, 300]))
  })
  const outstanding = yield* Semaphore.make(MAX_OUTSTANDING)
  const flood = Effect.map(
    outstanding.withPermitsIfAvailable(1)(badly),
    (sent) => Option.isNone(sent) && counts.skipped++
  )
  const regular = Effect.gen(function*() {
    counts.regular++
    const { status } = yield* shop.get(pick(["/products/p1", "/accounts/1", "/status"]), "regular")
    if (status === 200) counts.regularOk++
  })
  const wave = (seconds: number) =>
    Effect.all(
      [openLoop({ rate: CAPACITY * 10, seconds }, () => flood), openLoop({ rate: 4, seconds }, () => regular)],
      {
        concurrency: 2
      }
    ).pipe(Effect.andThen(settled), Effect.andThen(liveMegabytes))
  const early = yield* wave(seconds / 3)
  const growth = (yield* wave(seconds * 2 / 3)) - early
  return { ...counts, statuses: [...statuses].sort((a, b) => a - b), growth }
})

/** Loads the shop on loopback for about `seconds`, prints what it measured, and fails if a claim is broken. */
export const stressShop = ({ seconds, seed }: { readonly seconds: number; readonly seed: number }) =>
  Effect.gen(function*() {
    const shop = yield* startShop
    const stage = Math.max(2, seconds / 5)
    const atCapacity = yield* throughput(shop, 1, stage)
    const [atThree, growthAtThree] = yield* Effect.all([throughput(shop, 3, stage), growthOver(stage)], {
      concurrency: 2
    })
    const kept = atThree / Math.max(atCapacity, atThree)
    const ten = yield* storm(shop, Math.max(2, seconds - 2 * stage))
    const held = yield* permitsHeld
    const { admitted } = yield* Context.get(shop.context, Delivery).bulkhead.stats

    yield* Console.log([
      `Shop, seed ${seed}, with room for ${CAPACITY} requests a second`,
      `  at capacity: ${atCapacity.toFixed(1)} successes a second`,
      `  3 times: ${atThree.toFixed(1)} successes a second, heap grew ${growthAtThree.toFixed(1)} MB`,
      `  10 times: ${ten.flood} requests, ${ten.hungUp} hung up unread, ${ten.faults} faults in ${admitted} delivery calls`,
      `    statuses ${ten.statuses.join(", ")}; ${ten.skipped} requests were not sent because the machine fell behind`,
      `    the regular tenant got ${ten.regularOk} of ${ten.regular}, heap grew ${ten.growth.toFixed(1)} MB`,
      `  permits held afterwards: ${held}`
    ].join("\n"))

    const broken = Object.entries({
      "three times the capacity keeps 90% of the throughput": kept >= 0.9,
      "memory stays flat": Math.max(growthAtThree, ten.growth) <= MAX_GROWTH_MB,
      "healthy routes stay up": ten.regularOk >= ten.regular * 0.99,
      "every patient client gets 200, 502, 503 or 504": ten.statuses.every((status) =>
        [200, 502, 503, 504].includes(status)
      ),
      "the provider's faults reach the shop": ten.faults > 0,
      "every permit comes back": held === 0
    }).flatMap(([claim, holds]) => holds ? [] : [claim])
    if (broken.length > 0) {
      yield* new BrokenClaims({ message: `With seed ${seed}, these are broken: ${broken.join("; ")}` })
    }
  }).pipe(
    Effect.scoped,
    Random.withSeed(seed),
    Effect.provideServiceEffect(Metric.MetricRegistry, Effect.sync(() => new Map())),
    Effect.provideService(References.MinimumLogLevel, "Error")
  )
