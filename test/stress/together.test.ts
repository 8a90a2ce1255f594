import { assert, it } from "@effect/vitest"
import { stressTogether } from "./together.ts"

it(
  "policies together keep their limits and quotas through live changes, repeat no effect, and end at rest",
  async () => {
    const results = await stressTogether(Array.from({ length: 12 }, (_, index) => 40 + index))
    assert.includeMembers(
      Object.keys(results),
      ["ok", "interrupted", "TimeoutError", "Full", "Exceeded", "Throttled", "NoSeat", "Overloaded", "Closed"]
    )
  },
  120_000
)
