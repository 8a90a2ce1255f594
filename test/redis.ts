import { describe, it } from "@effect/vitest"
import { hasRedis, HOW_TO_INSTALL } from "../examples/fleet/redisServer.ts"

export { hasRedis, type RedisServer, redisServer, redisServerWith } from "../examples/fleet/redisServer.ts"
export * from "./redis/deployments.ts"

/**
 * `describe`, for tests that use `redisServer`. Without the program they fail under CI=true, and are skipped with a
 * notice elsewhere.
 */
export const describeWithRedis = (name: string, tests: () => void): void => {
  if (hasRedis) return void describe(name, tests)
  if (process.env.CI === "true") {
    return it(name, () => {
      throw new Error(HOW_TO_INSTALL)
    })
  }
  // Vitest hides the console of tests that do not fail.
  process.stderr.write(`Skipped "${name}": ${HOW_TO_INSTALL}\n`)
  describe.skip(name, tests)
}
