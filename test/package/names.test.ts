import { assert, it } from "@effect/vitest"
import { Effect, Layer, Schedule } from "effect"
import { Dependency } from "effect-bulkhead"

it.effect("two dependencies with one name each keep their own policies", () =>
  Effect.gen(function*() {
    const retry = { schedule: Schedule.recurs(2) } as const
    class Writes extends Dependency.Service<Writes>()("db", { retry, idempotent: false }) {}
    class Reads extends Dependency.Service<Reads>()("db", { retry, idempotent: true }) {}
    let runs = 0
    const reset = Effect.suspend(() => Effect.fail(`reset ${++runs}`))
    const calls = Effect.all([
      Effect.flip(Writes.protect(reset)),
      Effect.flip(Writes.use(({ protect }) => protect(reset))),
      Effect.flip(Reads.protect(reset))
    ])
    const errors = yield* Effect.provide(calls, Layer.mergeAll(Writes.layer, Reads.layer))
    assert.deepStrictEqual(errors, ["reset 1", "reset 2", "reset 5"])
  }))

it.effect("a declaration that is evaluated twice, as on a hot reload, is the same dependency", () =>
  Effect.gen(function*() {
    const declare = () => {
      class Db
        extends Dependency.Service<Db>()("db", { bulkhead: { limit: 1 }, isFailure: (error) => error !== 404 })
      {}
      return Db
    }
    assert.strictEqual(yield* Effect.provide(declare().protect(Effect.succeed(1)), declare().layer), 1)
  }))
