import { assert, it } from "@effect/vitest"
import { Effect, Fiber, Logger } from "effect"
import { CircuitBreaker } from "effect-bulkhead"
import { FakeDependency } from "effect-bulkhead/testing"
import { TestClock } from "effect/testing"
import { readFileSync } from "node:fs"
import { start } from "../support.ts"

interface Trace {
  options: CircuitBreaker.Settings
  calls: Array<[gap: number, duration: number, ending: "ok" | "fail" | "cancel", admitted: boolean]>
}

const traces = readFileSync(new URL("../fixtures/breaker-traces.jsonl", import.meta.url), "utf8")
  .trim().split("\n").map((line): Trace => JSON.parse(line))

it.effect.each(traces)(
  "admits the same calls as Resilience4j in trace %#",
  ({ calls, options }) =>
    Effect.gen(function*() {
      const breaker = yield* CircuitBreaker.make({ name: "traced", ...options })
      const provider = yield* FakeDependency.make()
      const admitted: Array<boolean> = []
      for (const [gap, duration, ending] of calls) {
        yield* TestClock.adjust(gap)
        const caller = yield* start(breaker(provider.call))
        admitted.push((yield* provider.running) === 1)
        yield* TestClock.adjust(duration)
        yield* ending === "ok" ? provider.finish : ending === "fail" ? provider.fail : Fiber.interrupt(caller)
      }
      assert.deepStrictEqual(admitted, calls.map((call) => call[3]))
    }).pipe(Effect.provide(Logger.layer([])))
)
