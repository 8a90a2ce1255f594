import { assert, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { TestClock } from "effect/testing"
import { Timers } from "../../src/internal/runtime/Timers.ts"

it.effect("timers set in any order fire at their own times, and a cancelled one never does", () =>
  Effect.gen(function*() {
    const [fiber, clock] = [yield* Effect.fiber, yield* Clock.Clock]
    const fired: Array<[number, number]> = []
    const timers = new Timers<number>((at) => fired.push([at, clock.currentTimeMillisUnsafe()]))
    const set = (at: number) => timers.set(fiber, clock, at, at)!
    set(5000)
    yield* TestClock.adjust(200)
    for (const at of [900, 250, 7000, 250.5]) set(at)
    set(300).cancel()
    yield* TestClock.adjust(10_000)
    assert.deepStrictEqual(fired, [250, 250.5, 900, 5000, 7000].map((at) => [at, at]))
  }))
