// The incident over real HTTP, stated in counts. Its timing is tested on simulated time, in test/testing.
import { assert, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer } from "effect"
import { NoDelivery } from "../../examples/shop/incident/NoDelivery.ts"
import { type Plan, plan, routes } from "../../examples/shop/incident/plan.ts"
import { runIncident } from "../../examples/shop/incident/run.ts"
import { table } from "../../examples/shop/incident/table.ts"
import { Delivery, Operations } from "../../examples/shop/policies.ts"
import { eventually, until } from "../http/support.ts"
import { start, startMany, stateOf } from "../support.ts"
import { allPermitsBack, holdQuotes, isolated, openShop } from "./inProcess.ts"

const PatientOperations = Operations.layerWith({ bulkhead: { queue: { size: 200, maxWait: "Infinity" } } })

it.live("unprotected, a provider that stops answering takes every shared slot, and accounts wait for it", () =>
  Effect.gen(function*() {
    const shop = yield* openShop(Layer.merge(PatientOperations, NoDelivery), 1)
    const { held, release } = holdQuotes(shop.provider)
    const pages = yield* startMany(36, shop.get("/products/p1"))
    yield* eventually(() => held.length === 36)
    const account = yield* start(shop.get("/accounts/1"))
    yield* until(Context.get(shop.context, Operations).bulkhead.stats, ({ queued }) => queued === 1)
    assert.strictEqual(stateOf(account), "pending")

    yield* release
    for (const { status } of yield* Fiber.joinAll([account, ...pages])) assert.strictEqual(status, 200)
    yield* allPermitsBack
  }).pipe(isolated))

it.live("protected, it takes 8 slots, the other routes answer without it, and estimates come back", () =>
  Effect.gen(function*() {
    const delivery = Delivery.layerWith({ timeout: "1 hour", deadline: "1 hour" })
    const shop = yield* openShop(Layer.merge(PatientOperations, delivery), 1)
    const { held, release } = holdQuotes(shop.provider)
    const page = Effect.map(shop.get("/products/p1"), ({ status, text }) => [status, JSON.parse(text).delivery])
    const waiting = yield* startMany(8, page)
    yield* eventually(() => held.length === 8)

    const refused = yield* Effect.replicateEffect(page, 40, { concurrency: "unbounded" })
    assert.deepStrictEqual(refused, Array(40).fill([200, "unavailable"]))
    assert.strictEqual((yield* shop.get("/accounts/1")).status, 200)
    assert.strictEqual((yield* shop.post("/checkout/p1")).status, 503)
    assert.lengthOf(held, 8)

    yield* release
    const answered = [...yield* Fiber.joinAll(waiting), yield* page]
    assert.deepStrictEqual(answered, Array(9).fill([200, { days: 2, cents: 495 }]))
    assert.include(JSON.parse((yield* shop.post("/checkout/p1")).text), { order: 1 })
    yield* allPermitsBack
  }).pipe(isolated))

it.live("the run behind npm start answers every request within the limits, at whatever speed", () =>
  Effect.gen(function*() {
    const short: Plan = {
      ...plan,
      phases: plan.phases.map((phase) => ({ ...phase, seconds: 0.5 })),
      rates: { product: 20, account: 10, checkout: 10, estimate: 20 }
    }
    const result = yield* runIncident({ protected: true, plan: short })
    const report = `\n${table([result])}\n`
    for (const phase of result.phases) {
      const { account, checkout, product } = phase.routes
      for (const route of routes) assert.strictEqual(phase.routes[route].requests, short.rates[route] / 2, report)
      assert.deepStrictEqual([product.successRate, account.successRate], [1, 1], report)
      assert.includeMembers(["200", "503"], Object.keys(checkout.statuses), report)
      assert.isAtMost(phase.delivery.peakInFlight, 8, report)
    }
    assert.strictEqual(result.permitsHeld, 0)
  }))
