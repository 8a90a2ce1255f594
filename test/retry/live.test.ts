import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Control, Dependency, Hedge, Retry } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { observed, start } from "../support.ts"

/** How many attempts a call makes in a second. */
const attempts = <E, R>(policy: (work: Effect.Effect<never, string>) => Effect.Effect<never, E, R>, hangs = false) =>
  Effect.gen(function*() {
    let count = 0
    yield* start(policy(Effect.suspend(() => (count++, hangs ? Effect.never : Effect.fail("down")))))
    yield* TestClock.adjust("1 second")
    return count
  })

it.effect("Control changes a retry and a hedge that stand alone", () =>
  observed(() =>
    Effect.gen(function*() {
      const retry = yield* Retry.make({ name: "db", times: 1, baseDelay: 1, idempotent: true })
      const hedge = yield* Hedge.make({ name: "search", delay: "1 minute" })
      assert.deepStrictEqual([yield* attempts(retry), yield* attempts(hedge, true)], [2, 1])
      yield* Control.set("db", { retry: { times: 3 } })
      yield* Control.set("search", { hedge: { delay: "10ms", times: 2 } })
      assert.deepStrictEqual([yield* attempts(retry), yield* attempts(hedge, true)], [4, 3])
    })
  ))

class Db extends Dependency.Service<Db>()("db", {
  idempotent: true,
  retry: { times: 1, baseDelay: 1, budget: { minimum: 1 } },
  hedge: { delay: 10 }
}) {}

it.effect("a changed budget keeps what was spent, and the hedge still shares it", () =>
  Effect.gen(function*() {
    assert.deepStrictEqual([yield* attempts(Db.protect), yield* attempts(Db.protect, true)], [2, 1])
    yield* Db.update({ retry: { budget: { minimum: 2 } } })
    assert.deepStrictEqual([yield* attempts(Db.protect, true), yield* attempts(Db.protect)], [2, 1])
  }).pipe(Effect.provide(Db.layer)))
