import { assert, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Bulkhead, CircuitBreaker, Dependency, Retry, Timeout, Work } from "effect-bulkhead"

const fiberOfPromise = Work.promise(async () => Fiber.getCurrent()?.id)

it.effect("a lone promise needs no second fiber under policies that are piped by hand", () =>
  Effect.gen(function*() {
    const timeout = yield* Timeout.make("2 seconds")
    const bulkhead = yield* Bulkhead.make({ name: "db", limit: 1 })
    const breaker = yield* CircuitBreaker.make({ name: "db" })
    const retry = yield* Retry.make({ idempotent: false })
    assert.strictEqual(yield* fiberOfPromise.pipe(timeout, bulkhead, breaker, retry), yield* Effect.fiberId)
  }))

class Db
  extends Dependency.Service<Db>()("db", { timeout: "2 seconds", bulkhead: { limit: 1 }, breaker: {}, retry: {} })
{}

it.effect("a lone promise needs no second fiber under a dependency, with or without options of its own", () =>
  Effect.gen(function*() {
    for (const policy of [Db.protect, Db.with({ priority: "low" }), Db.with({ timeout: "1 second" })]) {
      assert.strictEqual(yield* policy(fiberOfPromise), yield* Effect.fiberId)
    }
  }).pipe(Effect.provide(Db.layer)))
