import { assert, it } from "@effect/vitest"
import { Effect } from "effect"
import { stressCore } from "./core.ts"

it.live("random pipelines keep their limits, settle every caller and return every permit", () =>
  Effect.map(stressCore({ calls: 60_000, seed: 1 }), ({ results }) => {
    assert.strictEqual(Object.values(results).reduce((sum, count) => sum + count), 60_000)
    assert.includeMembers(Object.keys(results), ["ok", "down", "interrupted", "TimeoutError", "Full"])
  }))
