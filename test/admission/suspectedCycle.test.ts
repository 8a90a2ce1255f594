import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { Bulkhead } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { start, stateOf } from "../support.ts"

it.effect("two flows that wait for each other are not refused while a third call can free one of them", () =>
  Effect.gen(function*() {
    const queue = { size: 2, maxWait: "1 minute" } as const
    const a = yield* Bulkhead.make({ name: "a", limit: 1, queue })
    const b = yield* Bulkhead.make({ name: "b", limit: 2, queue })
    const flows = [
      yield* start(b(Effect.sleep("5 seconds"))),
      yield* start(a(Effect.delay(b(Effect.void), 1))),
      yield* start(b(Effect.delay(a(Effect.void), 2)))
    ]
    yield* TestClock.adjust("5 seconds")
    assert.deepStrictEqual(flows.map(stateOf), ["ok", "ok", "ok"])
  }))
