import { describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { describeWithRedis } from "../redis.ts"
import { observed } from "../support.ts"
import { leases, sharing, type Test } from "./contract.ts"
import { memoryBackend, redisBackend } from "./support.ts"

const contract = (test: Test): void => {
  sharing(test)
  leases(test)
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
