import * as Effect from "effect/Effect"
import * as Redis from "effect/persistence/Redis"
import * as Queue from "effect/Queue"
import { redisControls } from "./control/stores.ts"
import type { Report, Store } from "./protocol.ts"
import { lua } from "./script.ts"

/** Escaped, so that no name can end the hash tag or reach another name's keys and channels. */
const keyOf = (name: string): string => `effect-bulkhead:v1:fleet:{${encodeURIComponent(name)}}`

const script = Redis.script(
  (
    { ask, held, instance, last, lease, leaving, limit, name, patience, sequence, sinceLast }: Report,
    recoverAfterStart: boolean
  ) => [
    keyOf(name),
    `${keyOf(name)}:server`,
    instance,
    sequence,
    limit,
    lease,
    held,
    ask,
    patience,
    leaving,
    last.sequence,
    last.expiresAt,
    last.token,
    last.longestLease,
    sinceLast,
    recoverAfterStart
  ],
  { lua, numberOfKeys: 2 }
).withReturnType<ReadonlyArray<number>>()

const describe = ({ cause }: Redis.RedisError): string => cause instanceof Error && cause.message || String(cause)

export const redisStore = (redis: Redis.Redis["Service"], recoverAfterStart: boolean): Store => {
  const run = redis.eval(script)
  return {
    exchange: (report) =>
      Effect.mapBoth(run(report, recoverAfterStart), {
        onFailure: describe,
        onSuccess: ([expiresAt, token, longestLease, granted, limit, active, instances, recovering]) => ({
          sequence: report.sequence,
          expiresAt,
          token,
          longestLease,
          granted,
          limit,
          active,
          instances,
          recovering
        })
      }),
    controls: redisControls(redis, describe),
    listen: (name, instance, wake) =>
      redis.subscribe(`${keyOf(name)}:${instance}`).pipe(
        Effect.flatMap((messages) => Effect.forever(Effect.map(Queue.takeAll(messages), wake))),
        Effect.scoped,
        // Waiters poll meanwhile, and a store that is down shows in the exchanges.
        Effect.catch(() => Effect.sleep("1 second")),
        Effect.forever
      )
  }
}
