import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Limit } from "effect-bulkhead"
import {
  ceiling,
  constant,
  healthy,
  noisy,
  overload,
  type Run,
  steps,
  variants,
  wide
} from "../../bench/limits/overload.ts"

const limit = Limit.adaptive({ min: 1, max: 200 })

/** The ceiling is at least what the best fixed limit gets, so it is the stricter yardstick, and needs no sweep. */
const holds = Effect.fnUntraced(function*(options: Pick<Run, "phases" | "shape"> & Partial<Run>) {
  const measured = yield* overload({ limit, seconds: 45, grace: 30, seed: 7, ...options })
  options.phases.forEach((phase, index) => {
    assert.isAtLeast(measured[index].throughput / ceiling(phase), 0.9, `throughput in phase ${index + 1}`)
    assert.isAtMost(measured[index].slowdown, 2, `latency in phase ${index + 1}`)
  })
})

describe("under overload, an adaptive limit keeps 90% of the throughput within twice the unloaded latency", () => {
  for (const [name, variant] of Object.entries(variants)) {
    it.effect(`from 30 seconds after each change of capacity: ${name}`, () => holds(variant))
  }

  const small = { capacity: 10, unloaded: 50 }

  it.effect("when latency triples and recovers, and capacity stays", () =>
    holds({ phases: [small, { ...small, unloaded: 150 }, small], shape: noisy }))

  it.effect("from a start far above capacity", () =>
    holds({ phases: [small], shape: noisy, limit: Limit.adaptive({ min: 1, max: 200, initial: 200 }) }))

  it.effect("from a start far below capacity", () =>
    holds({
      phases: [{ capacity: 100, unloaded: 200 }],
      shape: constant,
      seconds: 80,
      grace: 60,
      limit: Limit.adaptive({ min: 1, max: 200, initial: 1 })
    }))

  it.effect("for calls of 2 ms", () =>
    holds({ phases: [{ capacity: 5, unloaded: 2 }], shape: noisy, seconds: 6, grace: 3 }))

  for (const seconds of [2, 30]) {
    it.effect(`from 15 round trips after each change of capacity, for calls of ${seconds} seconds`, () => {
      const millis = seconds * 1000
      return holds({ phases: steps(millis, millis, millis), shape: noisy, seconds: 60 * seconds, grace: 15 * seconds })
    })
  }

  it.effect("in four instances that share the dependency", () =>
    holds({ phases: [{ capacity: 40, unloaded: 100 }], shape: constant, instances: 4, seconds: 120, grace: 60 }))

  // One run can be lucky or unlucky, so the promise is about the mean of several.
  it.effect("on average, in four instances that share a dependency with calls of 2 seconds", () =>
    Effect.gen(function*() {
      const phase = { capacity: 50, unloaded: 2000 }
      const run = { limit, phases: [phase], shape: noisy, instances: 4, seconds: 900, grace: 450 }
      const runs = (yield* Effect.forEach([1, 2, 3, 4, 5], (seed) => overload({ ...run, seed }))).flat()
      const mean = (name: "throughput" | "slowdown") => runs.reduce((sum, run) => sum + run[name], 0) / runs.length
      assert.isAtLeast(mean("throughput") / ceiling(phase), 0.9)
      assert.isAtMost(mean("slowdown"), 2)
    }))
})

describe("a limit from 1 to 200 serves 95% of 20 healthy 4-second calls a second by the second minute", () => {
  for (const [name, shape] of Object.entries({ constant, noisy, wide })) {
    it.effect(`when their latency is ${name}`, () =>
      Effect.map(healthy(limit, shape, 7), ([, second, third]) => assert.isAtLeast(Math.min(second, third), 0.95)))
  }
})
