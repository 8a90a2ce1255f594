import { assert, it } from "@effect/vitest"
import { untilProbe } from "../../src/internal/policies/bulkhead/adaptive/Probe.ts"

const lasting = (span: number) => ({ span, lag: 0 })

it("instances probe at the same wall-clock time, whenever each one planned it", () => {
  const times = [1_700_000_000_001, 1_700_000_000_900].map((clock) => clock + untilProbe(lasting(100), clock))
  assert.strictEqual(times[0], times[1])
})

it("a slower instance probes at a time when the faster ones do too", () => {
  const clock = 1_700_000_000_001
  const slow = clock + untilProbe(lasting(5000), clock)
  assert.strictEqual(untilProbe(lasting(100), slow - 1), 1)
})
