import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { Arrivals, Check, FakeDependency, Simulation } from "effect-bulkhead/testing"
import { defectOf } from "../support.ts"

/** Two workloads share ten slots. The provider of one is slow from the second second to the fourth. */
const incident = (limit: number) =>
  Simulation.run(Effect.gen(function*() {
    const slots = yield* Bulkhead.make({ name: "slots", limit: 10, queue: { size: 10, maxWait: "1 second" } })
    const delivery = yield* Bulkhead.make({ name: "delivery", limit })
    const changes = [{ at: 2000, latency: 2000 }, { at: 4000, latency: 10 }]
    const provider = yield* FakeDependency.make({ name: "provider", latency: 10, changes })
    const arrivals = Arrivals.steady(20)
    const workloads = {
      quotes: { arrivals, run: slots(delivery(provider.call)) },
      checkout: { arrivals, run: slots(Effect.sleep(20)) }
    }
    return { duration: "60 seconds", workloads }
  }))

const messageOf = (check: Effect.Effect<void, Check.CheckError>) => Effect.map(Effect.flip(check), (e) => e.message)

const claim = { workload: "checkout", from: "2 seconds", to: "4 seconds", p99: "20 millis" } as const

it.effect("a contained incident passes", () =>
  Effect.gen(function*() {
    const result = yield* incident(4)
    yield* Check.contained(result, { ...claim, whileSick: "quotes" })
    yield* Check.contained(result, { ...claim, whileSick: "delivery" })
    yield* Check.recovered(result, { workload: "quotes", by: "5 seconds", p99: "10 millis" })
    yield* Check.noLeaks(result)
    assert.isAbove(result.total.workloads.quotes.rejected, 0)
  }))

it.effect("an incident that spreads says what broke, by how much and when", () =>
  Effect.gen(function*() {
    const lines = (yield* messageOf(Check.contained(yield* incident(10), { ...claim, whileSick: "quotes" }))).split(
      "\n"
    )
    assert.strictEqual(
      lines[0],
      `Expected "checkout" to stay within its bounds while "quotes" was sick from 2 s to 4 s, but:`
    )
    assert.match(lines[1], /% of 40 requests succeeded, under the 100% required \(Full \d+, WaitTimeout \d+\)/)
    assert.match(lines[2], /p99 latency was [\d,]+ ms, over the 20 ms allowed/)
    assert.strictEqual(lines[3], "  first seen from 2 s to 3 s")
  }))

it.effect("a claim that proves nothing fails", () =>
  Effect.gen(function*() {
    const result = yield* incident(4)
    const calm = Check.contained(result, { ...claim, whileSick: "quotes", from: 0, to: 2000 })
    assert.include(yield* messageOf(calm), `"quotes" was not sick then`)
    assert.include(yield* defectOf(Check.contained(result, { workload: "checkout" })), "at least one of successRate")
    assert.include(yield* defectOf(Check.contained(result, { ...claim, whileSick: "qoutes" })), `expected "quotes" or`)
    const idle = yield* Simulation.run({
      duration: 1000,
      workloads: { w: { arrivals: Arrivals.steady(0), run: Effect.void } }
    })
    assert.include(yield* messageOf(Check.contained(idle, { workload: "w", p99: 1 })), "no request arrived")
    assert.include(yield* messageOf(Check.recovered(idle, { workload: "w", by: 0, p99: 1 })), "no request arrived")
  }))

it.effect("a long healthy tail does not hide a late recovery", () =>
  Effect.gen(function*() {
    const result = yield* incident(4)
    assert.isAbove(result.between("3 seconds").workloads.quotes.successRate, 0.95)
    const late = Check.recovered(result, { workload: "quotes", by: "3 seconds", successRate: 0.95 })
    assert.match(yield* messageOf(late), /recovered by 3 s, but:\n {2}from 3 s to 4 s, 0% of 20 requests succeeded/)
  }))

it.effect("a leak is named and counted", () =>
  Effect.gen(function*() {
    const result = yield* Simulation.run(Effect.map(
      Bulkhead.make({ name: "db", limit: 2, queue: { size: 1, maxWait: "Infinity" } }),
      (db) => ({ duration: 1000, workloads: { w: { arrivals: Arrivals.steady(5), run: db(Effect.never) } } })
    ))
    assert.strictEqual(result.total.workloads.w.unfinished, 3)
    assert.deepStrictEqual((yield* messageOf(Check.noLeaks(result))).split("\n  "), [
      "Expected nothing to be left at the end, but:",
      `unfinished requests of "w": 3`,
      `permits held in "db": 2`,
      `callers queued in "db": 1`
    ])
  }))

it.effect("a workload that is always slower than the bound is not sick, and one that slows down is", () =>
  Effect.gen(function*() {
    const run = (latency: number) =>
      Effect.flatMap(FakeDependency.make({ latency: 80, changes: [{ at: 2000, latency }] }), ({ call }) => {
        const arrivals = Arrivals.steady(5)
        const workloads = { quotes: { arrivals, run: call }, checkout: { arrivals, run: Effect.sleep(20) } }
        return Simulation.run({ duration: 4000, workloads })
      })
    for (const from of [0, 2000]) {
      const calm = Check.contained(yield* run(90), { ...claim, whileSick: "quotes", from })
      assert.include(yield* messageOf(calm), `"quotes" was not sick then`)
    }
    yield* Check.contained(yield* run(800), { ...claim, whileSick: "quotes" })
  }))
