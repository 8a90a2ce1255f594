import { assert, it } from "@effect/vitest"
import { Clock, Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { tooManyRequests } from "../errors/support.ts"
import { start, stateOf } from "../support.ts"
import { busiest, random, tokenLimit } from "./support.ts"

it.effect.each([1, 2, 3, 4, 5, 6])(
  "random calls never overfill a window, and none waits for ever: seed %i",
  (seed) =>
    Effect.gen(function*() {
      const next = random(seed * 7919)
      const below = (bound: number) => Math.floor(next() * bound)
      const limit = yield* tokenLimit({ limit: 8, queue: { size: 12, maxWait: seed % 2 === 0 ? 2500 : Infinity } })
      const [starts, tokens]: Array<Array<number>> = [[], []]
      const callers: Array<Fiber.Fiber<unknown, unknown>> = []
      for (let step = 0; step < 300; step++) {
        const [cost, takes, isThrottled] = [below(40), below(300), below(15) === 0]
        const work = Effect.gen(function*() {
          starts.push(yield* Clock.currentTimeMillis)
          tokens.push(isThrottled ? 0 : cost)
          yield* Effect.sleep(takes)
          if (isThrottled) yield* tooManyRequests(takes * 3)
        })
        const priority = (["high", "normal", "low"] as const)[below(3)]
        callers.push(yield* start(limit.with({ key: below(4), priority, cost: { tokens: cost } })(work)))
        if (below(6) === 0) yield* Fiber.interrupt(callers[Math.max(0, step - below(10))])
        if (below(2) === 0) yield* TestClock.adjust(below(400))
      }
      yield* TestClock.adjust("1 minute")
      assert.notInclude(callers.map(stateOf), "pending")
      assert.notInclude(callers.map(stateOf), "died")
      assert.include(yield* limit.stats, { queued: 0, admitted: starts.length })
      assert.isAbove(starts.length, 50)
      assert.isAtMost(busiest(starts, 1000), 8)
      assert.isAtMost(busiest(starts, 1000, tokens), 100)
    })
)
