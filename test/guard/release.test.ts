import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Guard } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { start } from "../support.ts"

it.effect("a ticket is released only when the children of its work have ended too", () =>
  Effect.gen(function*() {
    const order: Array<string> = []
    const door = yield* Guard.define("door", {
      reasons: {},
      make: () => ({ decide: () => Guard.admit({ release: () => void order.push("released") }) })
    }).make({ name: "db" })
    const child = Effect.uninterruptible(Effect.map(Effect.sleep(10), () => order.push("child ended")))
    yield* start(door(start(child)))
    yield* TestClock.adjust(10)
    assert.deepStrictEqual(order, ["child ended", "released"])
  }))
