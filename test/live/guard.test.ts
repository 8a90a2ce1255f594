import { assert, describe, it } from "@effect/vitest"
import { Effect, Layer, type Scope } from "effect"
import { Dependency, Guard } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { observed, resultOf, start, stateOf } from "../support.ts"
import { compartment } from "./support.ts"

const options = { n: Guard.number({ default: 1 }) }

const serviceWith = (make: Parameters<typeof Guard.define<"own", "No", typeof options, Scope.Scope>>[1]["make"]) =>
  Effect.gen(function*() {
    const Own = Guard.define("own", { options, reasons: { No: "says no" }, make })
    class Api extends Dependency.Service<Api>()("api", { timeout: "1 hour", guards: [Own()] }) {}
    return yield* Effect.provide(Api, yield* Layer.build(Api.layer))
  })

describe("a guard of your own", () => {
  it.effect("with `update` keeps its state, and its waiters are asked again", () =>
    observed(() =>
      Effect.gen(function*() {
        const api = yield* serviceWith(({ n }) => {
          let admitted = 0
          return {
            decide: () => admitted < n ? (admitted++, Guard.admit()) : Guard.wait(Effect.never),
            update: (next) => n = next.n
          }
        })
        const calls = yield* Effect.replicateEffect(start(api.protect(Effect.void)), 3)
        yield* api.update({ own: { n: 2 } })
        yield* TestClock.adjust(1)
        assert.deepStrictEqual(calls.map(stateOf), ["ok", "ok", "pending"])
      })
    ))

  it.effect("its waiters meet the limit that the same change has lowered", () =>
    observed(() =>
      Effect.gen(function*() {
        const Door = Guard.define("door", {
          options: { open: Guard.flag({ default: false }) },
          reasons: {},
          make: ({ open }) => ({
            decide: () => open ? Guard.admit() : Guard.wait(Effect.never),
            update: (next) => open = next.open
          })
        })
        class Api extends Dependency.Service<Api>()("api", { bulkhead: { limit: 3 }, guards: [Door()] }) {}
        const api = yield* Effect.provide(Api, yield* Layer.build(Api.layer))
        const calls = yield* Effect.replicateEffect(start(api.protect(Effect.never)), 3)
        yield* api.update({ door: { open: true }, bulkhead: { limit: 1 } })
        yield* TestClock.adjust(1)
        assert.deepStrictEqual(calls.map(stateOf), ["pending", "Full", "Full"])
      })
    ))

  it.effect("without it is made anew when its own options change, and what the old one started ends", () =>
    observed(() =>
      Effect.gen(function*() {
        const seen: Array<string> = []
        yield* Effect.scoped(Effect.gen(function*() {
          const api = yield* serviceWith(({ n }) =>
            Effect.acquireRelease(
              Effect.sync(
                () => (seen.push(`start ${n}`), { decide: () => n > 1 ? Guard.refuse("No") : Guard.admit() })
              ),
              () => Effect.sync(() => seen.push(`end ${n}`))
            )
          )
          yield* api.update({ timeout: "1 second" })
          yield* api.update({ own: { n: 2 } })
          assert.strictEqual(yield* resultOf(api.protect(Effect.void)), "No")
        }))
        assert.deepStrictEqual(seen, ["start 1", "start 2", "end 1", "end 2"])
      })
    ))

  it.effect("that is slow to make serves as it was meanwhile, and ends up with the latest options", () =>
    observed(() =>
      Effect.gen(function*() {
        const api = yield* serviceWith(({ n }) =>
          Effect.as(n > 1 ? Effect.sleep(100) : Effect.void, { decide: () => Guard.admit(), gauges: { n: () => n } })
        )
        for (const n of [2, 3, 4]) yield* api.update({ own: { n } })
        assert.strictEqual(yield* resultOf(api.protect(Effect.void)), "ok")
        yield* TestClock.adjust(200)
        assert.strictEqual((yield* api.own.stats).gauges.n, 4)
      })
    ))

  it.effect("that throws at its new options serves as it was, and is degraded until it takes others", () =>
    observed(() =>
      Effect.gen(function*() {
        const api = yield* serviceWith(({ n }) => {
          if (n === 2) throw new Error("not two")
          return { decide: () => Guard.admit() }
        })
        yield* api.update({ own: { n: 2 } })
        assert.strictEqual(yield* resultOf(api.protect(Effect.void)), "ok")
        assert.include((yield* compartment("api")).problems.join(), "failed to take its new options")
        yield* api.update({ own: { n: 3 } })
        assert.strictEqual((yield* compartment("api")).health, "healthy")
      })
    ))
})
