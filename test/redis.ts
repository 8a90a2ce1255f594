import { describe, it } from "@effect/vitest"
import { Effect, type Scope } from "effect"
import { hasRedis, HOW_TO_INSTALL } from "../examples/fleet/redisServer.ts"
import { observed } from "./support.ts"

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

/** A test on the real clock, with logs and metrics of its own. It runs beside its neighbours, since they mostly wait. */
export const liveTest = (
  name: string,
  body: (seen: { readonly logs: Array<string> }) => Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>
): void => it.live(name, () => observed((seen) => Effect.gen(() => body(seen))), { concurrent: true })
