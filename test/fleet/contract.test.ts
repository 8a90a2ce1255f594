import { describe, it, vi } from "@effect/vitest"
import { Effect } from "effect"
import { describeWithRedis } from "../redis.ts"
import { observed } from "../support.ts"
import { leases } from "./contract/leases.ts"
import { sharing } from "./contract/sharing.ts"
import { memoryBackend, redisBackend, type Test } from "./support.ts"

// The tests on Redis spend their time waiting for leases.
vi.setConfig({ maxConcurrency: 10 })

const contract = (test: Test): void => {
  leases(test)
  sharing(test)
}

describe("the memory store, under TestClock", () =>
  contract((name, body) => it.effect(name, () => observed(() => Effect.flatMap(memoryBackend, body)))))

describeWithRedis(
  "the Redis store",
  () =>
    contract((name, body) =>
      it.live(name, () => observed(() => Effect.flatMap(redisBackend, body)), { concurrent: true })
    )
)
