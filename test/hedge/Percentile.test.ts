import { assert, it } from "@effect/vitest"
import { Effect, Random } from "effect"
import { Percentile } from "../../src/internal/policies/hedge/Percentile.ts"

it.effect("it equals a sort of the last 1,000 samples, ties included, once there are 100", () =>
  Effect.gen(function*() {
    const percentile = new Percentile()
    const samples: Array<number> = []
    while (samples.length < 2500) {
      samples.push(yield* Random.nextIntBetween(0, samples.length < 1500 ? 300 : 30))
      percentile.record(samples.at(-1)!)
      const sorted = Float64Array.from(samples.slice(-1000)).sort()
      assert.strictEqual(
        percentile.at(0.93),
        sorted.length < 100 ? undefined : sorted[Math.ceil(0.93 * sorted.length) - 1]
      )
    }
  }).pipe(Random.withSeed(1)))
