import { assert, it } from "@effect/vitest"
import { Clock, Duration, Effect } from "effect"
import { RateLimit } from "effect-bulkhead"
import { TestClock } from "effect/testing"
import { start, stateOf } from "../support.ts"

it.effect("a sleep that ends early neither freezes the process nor gives a turn too soon", () =>
  Effect.gen(function*() {
    const clock = yield* Clock.Clock
    const early: Clock.Clock = Object.assign(Object.create(clock), {
      sleep: (time: Duration.Duration) => clock.sleep(Duration.times(time, Duration.toMillis(time) > 1 ? 0.9 : 1))
    })
    const queue = { size: 1, maxWait: "1 minute" } as const
    const limit = yield* RateLimit.make({ name: "api", limit: 1, window: 50, algorithm: "fixed-window", queue })
    const call = Effect.provideService(limit(Effect.void), Clock.Clock, early)
    yield* call
    const waiter = yield* start(call)
    yield* TestClock.adjust(49)
    assert.strictEqual(stateOf(waiter), "pending")
    yield* TestClock.adjust(2)
    assert.strictEqual(stateOf(waiter), "ok")
  }))
