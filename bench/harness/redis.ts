import { Effect, Exit, Scope } from "effect"
import { redisServer } from "../../examples/fleet/redisServer.ts"
import type { Trial } from "./suite.ts"

/** A round has too few calls for the harness's own warm-up to get them compiled. */
const WARM_UP_MILLIS = 3000

/** Each contender has a server to itself, and disconnects before it stops. */
export const onRedis =
  (make: (url: string) => Effect.Effect<() => Promise<Trial>, unknown, Scope.Scope>) => async () => {
    const scope = Scope.makeUnsafe()
    const start = await Effect.runPromise(Scope.provide(Effect.flatMap(redisServer, ({ url }) => make(url)), scope))
    const { measure } = await start()
    for (const until = performance.now() + WARM_UP_MILLIS; performance.now() < until;) await measure()
    return { measure, close: () => Effect.runPromise(Scope.close(scope, Exit.void)) }
  }
